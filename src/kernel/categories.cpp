#include "kernel/categories.h"

#include <algorithm>

#include "base/names.h"

namespace weft::kernel {
namespace {

constexpr std::string_view kSeparators = ", \t\r\n";

Error unknown_category(std::string_view name) {
  const std::vector<std::string> known = names_of(Categories().set());
  NearestNames nearest(name);
  for (const std::string& candidate : known) nearest.consider(candidate);
  return error("kernel.no_such_category",
               {{"category", name}, {"nearest", nearest.names()}, {"known", known}});
}

Result<Categories> parse_list(std::string_view list) {
  Categories chosen;
  for (size_t begin = list.find_first_not_of(kSeparators); begin != std::string_view::npos;) {
    const size_t end = list.find_first_of(kSeparators, begin);
    const std::string_view name = list.substr(begin, end - begin);
    const auto* found = std::ranges::find(kCategoryNames, name);
    if (found != kCategoryNames.end()) {
      chosen.set(static_cast<size_t>(found - kCategoryNames.begin()));
    } else if (name == "all") {
      chosen.set();
    } else {
      return unknown_category(name);
    }
    begin = list.find_first_not_of(kSeparators, end);
  }
  if (chosen.none()) return unknown_category(list);
  return chosen;
}

}  // namespace

Result<Categories> parse_categories(std::span<const std::string> lists) {
  Categories chosen;
  for (const std::string& list : lists) chosen |= WEFT_TRY(parse_list(list));
  return chosen;
}

std::vector<std::string> names_of(Categories categories) {
  std::vector<std::string> names;
  for (size_t category = 0; category < categories.size(); category++) {
    if (categories[category]) names.emplace_back(kCategoryNames.at(category));
  }
  return names;
}

}  // namespace weft::kernel
