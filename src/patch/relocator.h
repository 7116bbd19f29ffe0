// Makes an instruction do at another address what it did at its own.
#pragma once

#include <vector>

#include "error/result.h"
#include "patch/code_writer.h"
#include "patch/instruction.h"

namespace weft::patch {

// Where a jump goes on.
struct Destination {
  FileAddress address;
  bool is_copy = false;  // in the detour that is being made, rather than in the program
  bool skips_call_body = false;
};

// A jump that ends at `end` and waits for the address of a copy.
struct Link {
  RuntimeAddress end;
  Destination destination;
};

// What a thread is doing that has taken `branch`, and is at a further jump on its way to `destination`.
layout::ProgramPoint point_after_branch(const Destination& destination, LoadBias bias);

// Whether it can be moved out of reach of its RIP-relative operand.
bool can_move_far(const Instruction& instruction, ByteView bytes);

class Relocator {
 public:
  Relocator(CodeWriter& writer, LoadBias bias) : writer_(writer), bias_(bias) {}

  // Any instruction but a direct jump. `callee` is for a direct call.
  Result<void> move(const Instruction& instruction, ByteView bytes, const Destination& callee);
  void move_jump(const Instruction& branch, ByteView bytes, const Destination& destination);
  void jump(const Standing& standing, const Destination& destination);

  [[nodiscard]] const std::vector<Link>& links() const { return links_; }

 private:
  [[nodiscard]] layout::ProgramPoint at(const Instruction& instruction) const;
  [[nodiscard]] layout::ProgramPoint after(const Instruction& instruction) const;
  [[nodiscard]] bool is_near(const Destination& destination, RuntimeAddress jump) const;
  void write_distance(const Destination& destination);
  void move_call(const Instruction& call, ByteView bytes, const Destination& callee);
  bool copy_if_near(const Standing& standing, const Instruction& instruction, ByteView bytes);
  void borrow(Standing& standing, int32_t gap, Register reg, FileAddress value);
  void load_far_onto_stack(Standing& standing, FileAddress address, int32_t slot);
  void jump_through_far_pointer(Standing standing, FileAddress pointer);
  Result<void> move_far(const Instruction& instruction, ByteView bytes);
  void add_to_rsp(const Standing& standing, int32_t amount);

  CodeWriter& writer_;
  LoadBias bias_;
  std::vector<Link> links_;
};

}  // namespace weft::patch
