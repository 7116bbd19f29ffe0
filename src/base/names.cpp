#include "base/names.h"

#include <algorithm>
#include <cctype>
#include <numeric>

namespace weft {
namespace {

constexpr size_t kNamesKept = 4;

bool same_letter(char left, char right) {
  return std::tolower(static_cast<unsigned char>(left)) == std::tolower(static_cast<unsigned char>(right));
}

// Gives up with `limit + 1` once the distance is known to be above `limit`.
size_t edit_distance(std::string_view from, std::string_view to, size_t limit) {
  if (from.size() > to.size() + limit || to.size() > from.size() + limit) return limit + 1;
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t column = 1; column < row.size(); column++) {
      const size_t replace = diagonal + (same_letter(letter, to[column - 1]) ? 0 : 1);
      diagonal = row[column];
      row[column] = std::min({replace, row[column] + 1, row[column - 1] + 1});
    }
    if (std::ranges::min(row) > limit) return limit + 1;
  }
  return row.back();
}

}  // namespace

bool wildcard_matches(std::string_view pattern, std::string_view name) {
  size_t in_pattern = 0;
  size_t in_name = 0;
  size_t after_star = 0;
  size_t star_matched_to = 0;
  while (in_name < name.size()) {
    const char wanted = in_pattern < pattern.size() ? pattern[in_pattern] : '\0';
    if (wanted == '*') {
      after_star = ++in_pattern;
      star_matched_to = in_name;
    } else if (in_pattern < pattern.size() && (wanted == '?' || wanted == name[in_name])) {
      in_pattern++;
      in_name++;
    } else if (after_star != 0) {
      in_pattern = after_star;
      in_name = ++star_matched_to;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', in_pattern) == std::string_view::npos;
}

void NearestNames::consider(std::string_view name) {
  const size_t limit = std::clamp<size_t>(wanted_.size() / 3, 2, 6);
  const size_t distance = edit_distance(wanted_, name, limit);
  const bool holds_wanted = wanted_.size() >= 3 && name.find(wanted_) != std::string_view::npos;
  if (name.empty() || (distance > limit && !holds_wanted)) return;
  std::pair<size_t, std::string> entry(distance <= limit ? distance : limit + name.size(), name);
  const auto place = std::ranges::lower_bound(closest_, entry);
  if (place != closest_.end() && *place == entry) return;
  closest_.insert(place, std::move(entry));
  if (closest_.size() > kNamesKept) closest_.pop_back();
}

std::vector<std::string> NearestNames::names() const {
  std::vector<std::string> names;
  names.reserve(closest_.size());
  for (const auto& [distance, name] : closest_) names.push_back(name);
  return names;
}

}  // namespace weft
