#include "base/clock.h"

#include <bit>
#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <string>

namespace weft {
namespace {

// The file describes the namespace of this process's children. Where that is another one, a kernel has left
// this process behind in the first.
int64_t read_time_namespace_offset_ns() {
  std::error_code absent;
  if (std::filesystem::read_symlink("/proc/self/ns/time", absent) !=
      std::filesystem::read_symlink("/proc/self/ns/time_for_children", absent))
    return 0;
  std::ifstream offsets("/proc/self/timens_offsets");
  std::string clock;
  for (int64_t seconds = 0, nanoseconds = 0; offsets >> clock >> seconds >> nanoseconds;) {
    if (clock == "monotonic") return seconds * 1'000'000'000 + nanoseconds;
  }
  return 0;
}

}  // namespace

int64_t time_namespace_offset_ns() {
  static const int64_t kOffset = read_time_namespace_offset_ns();
  return kOffset;
}

uint32_t clock_step_for_tests() {
  constexpr unsigned long kLongestStep = 4096;
  const char* text = secure_getenv("WEFT_TEST_CLOCK_STEP");
  const unsigned long step = text != nullptr ? std::strtoul(text, nullptr, 10) : 1;
  return std::has_single_bit(step) && step <= kLongestStep ? static_cast<uint32_t>(step) : 1;
}

uint64_t read_ticks() {
  __builtin_ia32_lfence();
  const uint64_t ticks = __builtin_ia32_rdtsc();
  __builtin_ia32_lfence();
  return ticks;
}

uint64_t monotonic_ns() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return static_cast<uint64_t>(now.tv_sec) * 1'000'000'000 + static_cast<uint64_t>(now.tv_nsec) -
         static_cast<uint64_t>(time_namespace_offset_ns());
}

// An interrupt can fall between the two reads, so the tightest of several tries is kept.
ClockSample sample_clocks() {
  ClockSample best;
  uint64_t narrowest = UINT64_MAX;
  for (int attempt = 0; attempt < 8; attempt++) {
    const uint64_t before = read_ticks();
    const uint64_t nanoseconds = monotonic_ns();
    const uint64_t width = read_ticks() - before;
    if (width >= narrowest) continue;
    narrowest = width;
    best = {before + width / 2, nanoseconds};
  }
  return best;
}

}  // namespace weft
