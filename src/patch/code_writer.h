// Appends generated instructions, each with its Position.
#pragma once

#include <initializer_list>
#include <optional>
#include <vector>

#include "layout/plan.h"

namespace weft::patch {

// The 32-bit distance from the end of an instruction to `target`, if it fits.
inline std::optional<int32_t> distance_to(RuntimeAddress target, RuntimeAddress from) {
  const auto distance = static_cast<int64_t>(target - from);
  if (distance < INT32_MIN || distance > INT32_MAX) return std::nullopt;
  return static_cast<int32_t>(distance);
}

// A Position without its `code`.
struct Standing {
  layout::ProgramPoint point;
  int32_t stack_adjustment = 0;
  std::optional<Register> saved_register;
};

class CodeWriter {
 public:
  CodeWriter(Bytes& code, RuntimeAddress base, std::vector<layout::Position>& positions)
      : code_(code), base_(base), positions_(positions) {}

  [[nodiscard]] RuntimeAddress here() const { return base_ + code_.size(); }

  void note(RuntimeAddress code, const Standing& standing) {
    positions_.push_back({code, standing.point, standing.stack_adjustment, standing.saved_register});
  }
  void instruction(const Standing& standing, ByteView bytes) {
    note(here(), standing);
    raw(bytes);
  }
  void instruction(const Standing& standing, std::initializer_list<uint8_t> bytes) {
    instruction(standing, ByteView(bytes.begin(), bytes.size()));
  }
  // The rest of an instruction, or data.
  void raw(ByteView bytes) { append(code_, bytes); }

  // Makes the four bytes before `end` lead to `target`, which is in the generated code too.
  void link(RuntimeAddress end, RuntimeAddress target) {
    const auto distance = static_cast<int32_t>(target - end);
    std::memcpy(&code_[end - base_ - sizeof distance], &distance, sizeof distance);
  }

 private:
  Bytes& code_;
  RuntimeAddress base_;
  std::vector<layout::Position>& positions_;
};

}  // namespace weft::patch
