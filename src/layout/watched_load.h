// A fault in a probe needs the keeper, so a load that only ever faults is suspended: it is skipped for the
// addresses near those that it has faulted at.
#pragma once

#include <array>
#include <cstdint>

namespace weft::layout {

// A LoadSwitch is `cmp eax, DISTANCE` or `jmp DISTANCE`, so one byte changes it while threads run.
constexpr uint8_t kSwitchOff = 0x3d;
constexpr uint8_t kSwitchOn = 0xe9;

struct WatchedLoad {
  struct Range {
    uint64_t begin;
    uint64_t end;
  };

  uint64_t attempts;      // beyond the faults that the keeper has seen, these were successes
  uint64_t last_skipped;  // the keeper tries this address for it
  std::array<Range, 3> skipped;
};

constexpr uint32_t kWatchedLoads = 512;

}  // namespace weft::layout
