// Where a value is at one code address, with DWARF's stack machine already run symbolically.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/registers.h"
#include "error/error.h"
#include "trace/schema.h"

namespace weft::symbols {

constexpr uint64_t kZerosSize = 64 << 10;

struct Term;
using TermRef = std::shared_ptr<const Term>;

// A 64-bit computation over the thread's state. Addresses in it are run-time addresses. Terms may be
// shared, so walk them with a memo or a budget.
struct Term {
  enum class Kind : uint8_t {
    constant,        // `value`
    reg,             // Register number `value`
    vector_low,      // bits 0-63 of xmm number `value`
    vector_high,     // bits 64-127
    x87_low,         // bits 0-63 of st(`value`)
    x87_high,        // bits 64-79
    zeros,           // the address of kZerosSize zero bytes
    thread_pointer,  // the FS base
    load,            // `width` bytes at operand 0, zero-extended
    at_entry,        // operand 0 as it was at the entry of the enclosing real function
    sign_extend,     // the low `width` bytes of operand 0
    zero_extend,
    select,  // operand 0 != 0 ? operand 1 : operand 2, evaluating only the one chosen
    // Two operands. Comparisons are signed and give 0 or 1.
    add,
    subtract,
    multiply,
    divide_signed,
    divide_unsigned,
    remainder_signed,
    remainder_unsigned,
    bit_and,
    bit_or,
    bit_xor,
    shift_left,
    shift_right_signed,
    shift_right_unsigned,
    equal,
    not_equal,
    less,
    less_or_equal,
    // On the bits of floats of `width` bytes.
    float_add,
    float_subtract,
    float_multiply,
    float_divide,
    signed_to_float,  // to `width` bytes
    float_to_signed,  // from `width` bytes
    float_resize,     // to `width` bytes, from the other size
  };

  Kind kind = Kind::constant;
  uint8_t width = 8;
  uint64_t value = 0;
  std::vector<TermRef> operands;
};

struct Variable;

struct Piece {
  enum class Kind : uint8_t {
    memory,         // at the address `term`
    value,          // the low bits of `term`; at most 64
    literal,        // `bytes`
    optimised_out,  // also a pointer whose target has no address
    unsupported,
  };

  Kind kind = Kind::optimised_out;
  uint64_t bit_size = 0;
  TermRef term;
  Bytes bytes;
  // Of a pointer that is optimised out: the variable that it would point into, `target_offset` bytes on.
  std::shared_ptr<const Variable> target;
  uint64_t target_offset = 0;
};

// One subscript of an array whose shape is known only at run time. What cannot be had is null.
struct Dimension {
  TermRef first_index;
  TermRef count;
  TermRef byte_stride;
};

struct Variable {
  std::string name;
  trace::TypeRef type;
  // In order from the value's first bit, covering all of it. An enumerator is one `value` piece.
  std::vector<Piece> pieces;
  // For a parameter that the prologue has yet to store: the address at which a debugger looks for it.
  TermRef declared_address;
  // In the source's order. A pointer to such an array has one more, for its own subscript.
  std::vector<Dimension> dimensions;
  std::optional<Error> refusal;  // why the name cannot be used, though it is in scope
};

}  // namespace weft::symbols
