// What one hit of a tracepoint collects, and where its records hold that.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <vector>

#include "base/bytes.h"

namespace weft::agent {

struct FrameBlock {
  enum class Kind : uint8_t {
    registers,  // the general ones in GDB's order, then the flags
    vector,     // xmm register `number`
    variable,   // state variable `number`
    memory,
    long_memory,  // a tail, which ends early where memory does
    string,       // a tail without its NUL
  };

  Kind kind = Kind::memory;
  // These are places in the record. 0 stands for none.
  uint16_t data = 0;
  uint16_t status = 0;  // a ValueStatus
  uint16_t base = 0;    // 8 bytes to add to `number`, for the address
  uint16_t bound = 0;   // 8 bytes: the most that a string may have, with its NUL
  uint16_t size = 0;
  uint64_t number = 0;
};

// A frame that is too large for one record takes several, of consecutive schemas.
struct FramePart {
  std::vector<FrameBlock> blocks;
  uint16_t serial = 0;  // the place of 8 bytes that the records of one frame have in common
};

struct CollectedMemory {
  uint64_t address = 0;
  Bytes bytes;

  friend bool operator==(const CollectedMemory&, const CollectedMemory&) = default;
};

struct Frame {
  struct Registers {
    std::array<uint64_t, 16> general;  // in GDB's order
    uint64_t flags;

    friend bool operator==(const Registers&, const Registers&) = default;
  };

  std::optional<Registers> registers;
  std::map<uint64_t, std::array<uint64_t, 2>> vectors;
  std::vector<CollectedMemory> memory;
  std::vector<std::pair<uint16_t, uint64_t>> variables;  // in the order of their collection

  friend bool operator==(const Frame&, const Frame&) = default;
};

// Adds what the record holds. It is not trusted: what does not fit is left out.
void read_part(const FramePart& part, ByteView record, Frame& frame);

}  // namespace weft::agent
