// The rules for which instructions one jump may replace.
#pragma once

#include <optional>
#include <vector>

#include "patch/instruction_map.h"
#include "patch/placement.h"

namespace weft::patch {

struct WindowRequest {
  Piece::Kind kind = Piece::Kind::jump;
  size_t first = 0;   // the instruction that it starts at
  size_t wanted = 0;  // the one that it must hold
  bool keeps_endbr = false;
  uint64_t spare_bytes = 0;  // of filler, to make room for an island
  std::optional<uint8_t> prefix;
};

struct Window {
  Piece piece;
  std::vector<FileAddress> branches_in;  // those that must be redirected before it is safe
  bool moves_call = false;
  size_t cost = 0;  // a rough measure of the time that it adds
};

// The shortest such window, grown to take in the pieces that it overlaps, if there is one.
std::optional<Window> shape_window(const InstructionMap& code, const Placement& placement,
                                   const CodeStretch& stretch, const WindowRequest& request);

}  // namespace weft::patch
