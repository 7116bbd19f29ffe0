// Writes the instructions that fill a packed slot.
#pragma once

#include "lang/ir_builder.h"
#include "lang/packing.h"

namespace weft::lang {

class PackingWriter {
 public:
  // The word after the last byte is zeroed, as a key needs.
  static constexpr size_t kSpareBytes = 8;

  PackingWriter(IrBuilder& builder, const trace::Slot& slot) : builder_(builder), slot_(slot) {}

  void write_field(const Packing& packing);

 private:
  using Operand = ir::Operand;

  // There is room for its least size, and for the `kept` bytes that the parts after it need at least.
  void write(const Packing& packing, size_t kept);
  // Gives the status.
  Operand write_guarded(const Packing& inner, size_t kept);
  void write_text(const Text& text, size_t kept);
  void write_list(const Packing& packing, size_t kept);
  void write_elements(const Packing& packing, Operand size, Operand count, size_t kept);
  void write_choice(const Packing& packing, size_t kept);

  Operand compute(ir::Op op, Operand a, Operand b);
  void jump_if(Operand a, ir::Condition condition, Operand b, ir::Label target);
  // Lowers the variable to `most`.
  void limit(Operand variable, Operand most);
  Operand room_left(size_t kept);
  void put(Operand position, size_t offset, unsigned width, Operand bits);
  void advance(Operand size);
  void copy(Operand address, Operand size);

  IrBuilder& builder_;
  const trace::Slot& slot_;
  Operand start_;
  Operand position_;
};

}  // namespace weft::lang
