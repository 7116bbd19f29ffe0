// Whether a command works on this machine, as `weft doctor` says it.
#pragma once

#include <string_view>
#include <vector>

#include "commands/facilities.h"

namespace weft::cli {

struct Verdict {
  std::string_view command;
  std::string_view status;  // yes, limited or no
  std::vector<std::string_view> limits;
  std::vector<Obstacle> obstacles;
};

struct Wish {
  const Facility& facility;
  std::string_view limit;  // what holds without it
};

inline Verdict verdict_on(std::string_view command, std::initializer_list<Facility> needs,
                          std::initializer_list<Wish> wishes = {}) {
  Verdict verdict{command, "no"};
  for (const Facility& need : needs) {
    if (need) verdict.obstacles.push_back(*need);
  }
  if (!verdict.obstacles.empty()) return verdict;
  for (const Wish& wish : wishes) {
    if (!wish.facility) continue;
    verdict.obstacles.push_back(*wish.facility);
    verdict.limits.push_back(wish.limit);
  }
  verdict.status = verdict.limits.empty() ? "yes" : "limited";
  return verdict;
}

inline Facility either(const Facility& first, const Facility& second) { return first ? second : first; }

}  // namespace weft::cli
