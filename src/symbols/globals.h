// The names that are declared outside functions, as one place in the code sees them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/names.h"
#include "symbols/frame.h"

namespace weft::symbols {

class Globals {
 public:
  // `function` is the innermost one at that place, and may be null.
  Globals(const Frame& frame, const Die& function);

  [[nodiscard]] std::optional<Variable> find_variable(std::string_view name) const;
  [[nodiscard]] trace::TypeRef find_type(std::string_view name) const;
  void offer_variable_names(NearestNames& nearest) const;

 private:
  // What the name may stand for, from the innermost namespace outwards.
  [[nodiscard]] std::vector<std::string> meanings_of(std::string_view name) const;
  // The place's own image, then the executable, then the others.
  [[nodiscard]] std::vector<const Image*> images() const;
  [[nodiscard]] std::optional<Variable> find_in_file(const std::string& name) const;
  [[nodiscard]] std::optional<Variable> find_in_image(const Image& image, const std::string& name) const;
  [[nodiscard]] Variable define(const Image& image, const NamedDie& declared) const;

  const Frame& frame_;
  std::vector<const Unit*> file_units_;
  std::vector<std::string> enclosing_scopes_;  // innermost first, each ending in `::`
  bool is_c_ = false;
};

// By its whole name. Null if there is none.
trace::TypeRef find_type_anywhere(DebugInformation& debug, std::string_view name);

// Splits "struct order" into the tag that the keyword stands for, or 0, and the name.
std::pair<int, std::string_view> split_type_keyword(std::string_view name);
// In C, a struct, union or enum goes only by its keyword.
bool is_type_with_keyword(const Die& die, int keyword_tag, bool is_c);

}  // namespace weft::symbols
