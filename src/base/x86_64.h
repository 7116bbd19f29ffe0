// Facts of x86-64 and its Linux ABI that more than one folder needs. The registers are in registers.h.
#pragma once

#include <cstdint>

namespace weft {

// A function may use so many bytes below its stack pointer.
constexpr int32_t kRedZoneSize = 128;

// What CS holds while a program runs 64-bit and 32-bit code.
constexpr uint64_t kCodeSegment64 = 0x33;
constexpr uint64_t kCodeSegment32 = 0x23;

constexpr uint16_t kSystemCallOpcode = 0x050f;
constexpr uint64_t kSystemCallLength = sizeof kSystemCallOpcode;
constexpr uint16_t kReadTicksOpcode = 0x310f;

}  // namespace weft
