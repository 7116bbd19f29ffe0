// Matching the names that people type.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace weft {

inline bool has_wildcard(std::string_view pattern) {
  return pattern.find_first_of("*?") != std::string_view::npos;
}

// Only `*` and `?` are special: brackets and backslashes occur in real names.
bool wildcard_matches(std::string_view pattern, std::string_view name);

// Keeps the few names that are closest to a misspelt one.
class NearestNames {
 public:
  explicit NearestNames(std::string_view wanted) : wanted_(wanted) {}

  void consider(std::string_view name);
  // Closest first.
  [[nodiscard]] std::vector<std::string> names() const;

 private:
  std::string wanted_;
  std::vector<std::pair<size_t, std::string>> closest_;
};

}  // namespace weft
