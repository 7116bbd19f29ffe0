// Tells what is missing at some of a probe's sites, which is allowed, from what is missing at all of them.
#pragma once

#include <compare>
#include <map>
#include <optional>

#include "error/error.h"

namespace weft::lang {

class Availability {
 public:
  // A whole expression, or a variable in one, by where it starts in the probe.
  struct Subject {
    size_t begin = 0;
    bool is_variable = false;

    friend auto operator<=>(const Subject&, const Subject&) = default;
  };

  void move_to_place(size_t place) { place_ = place; }
  void note_present(Subject subject) { subjects_[subject].is_present = true; }
  void note_absent(Subject subject, const Error& reason);

  // Suggestions take a search of the debug information, so reasons leave them out at first. This picks a
  // subject that was never present, and gives the place to compile again for its explanation().
  std::optional<size_t> start_explaining();
  [[nodiscard]] bool is_explaining() const { return explained_.has_value(); }
  [[nodiscard]] Error explanation() const { return *subjects_.at(*explained_).reason; }
  void forget_absences();

 private:
  struct History {
    bool is_present = false;
    std::optional<Error> reason;
    size_t place = 0;
  };

  std::map<Subject, History> subjects_;
  std::optional<Subject> explained_;
  size_t place_ = 0;
};

// The name that the error is about does not exist at the site.
bool is_unknown_name(const Error& failure);

}  // namespace weft::lang
