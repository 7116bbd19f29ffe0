// Division by a constant as a multiplication, after Granlund and Montgomery (PLDI 1994).
#pragma once

#include "codegen/emitter.h"

namespace weft::codegen {

struct ConstantDivision {
  uint64_t divisor = 1;  // not 0
  bool is_signed = false;
  bool wants_remainder = false;
};

// `dividend` is a register other than rax and rdx, and is kept. The result is in rax; rdx is overwritten.
void divide_by_constant(Emitter& code, const Gp& dividend, ConstantDivision division);

}  // namespace weft::codegen
