#pragma once

#include <algorithm>
#include <vector>

#include "error/error.h"

namespace weft::kernel {

// Several parts of a recording may each have counted the same children, so the largest count stands.
inline void note_children_left_out(std::vector<Error>& notices, uint64_t count) {
  if (count == 0) return;
  const Error notice = error("profile.children_left_out", {{"children", count}});
  const auto earlier = std::ranges::find(notices, notice.name, &Error::name);
  if (earlier == notices.end()) {
    notices.push_back(notice);
  } else if (static_cast<uint64_t>(std::get<int64_t>(*earlier->find("children"))) < count) {
    *earlier = notice;
  }
}

}  // namespace weft::kernel
