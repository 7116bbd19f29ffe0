#pragma once

#include <cstdint>
#include <ctime>

namespace weft {

constexpr timespec to_timespec(uint64_t nanoseconds) {
  constexpr uint64_t kInSecond = 1'000'000'000;
  return {static_cast<time_t>(nanoseconds / kInSecond), static_cast<long>(nanoseconds % kInSecond)};
}

}  // namespace weft
