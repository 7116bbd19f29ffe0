// Untyped 64-bit computations: what the type checker builds and the builder turns into IR. The functions
// that make them fold constants and leave out what the known range of a value makes needless.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "lang/ir.h"

namespace weft::lang {

class IrBuilder;
struct Node;
using NodeRef = std::shared_ptr<const Node>;

struct Node {
  enum class Kind : uint8_t {
    constant,   // `value`
    reg,        // Register number `value`
    operation,  // `instruction`, on `a` and `b` where it has them
    select,     // a != 0 ? b : c, evaluating only the one chosen
    missing,    // fails with `status`
    saved,      // `b` as it was at the entry of the call whose return address is stored at `a`
    cursor,     // stands for the place that a walk has reached
    search,     // `cursor` starts as a, and becomes c until b holds. It fails after `value` rounds
    written,    // by `write`. Its operands only say what it costs and uses
  };

  Kind kind = Kind::constant;
  uint64_t value = 0;
  ir::Instruction instruction;
  trace::ValueStatus status = trace::ValueStatus::present;
  std::string literal;  // of string_equals
  NodeRef a;
  NodeRef b;
  NodeRef c;
  NodeRef cursor;
  NodeRef invariant;  // of a search: it is evaluated once, before the rounds
  std::function<ir::Operand(IrBuilder&)> write;

  // The value fits in this many bits, read as unsigned and as signed.
  unsigned unsigned_bits = 64;
  unsigned signed_bits = 64;
  bool can_fail = false;
  bool uses_registers = false;
  size_t cost = 1;  // the size of the tree, with shared nodes counted each time; it saturates

  [[nodiscard]] bool is_constant() const { return kind == Kind::constant; }
  [[nodiscard]] bool is_constant(uint64_t number) const { return is_constant() && value == number; }
  [[nodiscard]] bool is_missing() const { return kind == Kind::missing; }
  [[nodiscard]] bool is(ir::Op op) const { return kind == Kind::operation && instruction.op == op; }
};

namespace node {

NodeRef constant(uint64_t value);
NodeRef reg(Register name);
NodeRef missing(trace::ValueStatus status);
NodeRef saved(NodeRef return_slot, NodeRef at_entry);
// An instruction that reads the thread's state, such as read_vector.
NodeRef read(const ir::Instruction& instruction, NodeRef a = nullptr);
NodeRef builtin(ir::Builtin which);
NodeRef load(const NodeRef& address, unsigned width, bool is_signed = false);
// `length` may be null.
NodeRef string_equals(NodeRef address, NodeRef length, std::string literal);

// An integer operation on 64 bits.
NodeRef binary(ir::Op op, NodeRef a, NodeRef b);
NodeRef binary(ir::Op op, NodeRef a, uint64_t b);
// An add, subtract, multiply or shift_left on `width` bytes, extended.
NodeRef wrapping(ir::Op op, const NodeRef& a, const NodeRef& b, unsigned width, bool is_signed);
// `b` is null for a conversion.
NodeRef floating(ir::Op op, unsigned width, NodeRef a, NodeRef b = nullptr);
NodeRef extend(const NodeRef& a, unsigned width, bool is_signed);
// The cheapest node whose low `width` bytes are those of `a`.
NodeRef low_bytes(const NodeRef& a, unsigned width);

NodeRef compare(ir::Condition condition, NodeRef a, NodeRef b, unsigned width = 8);
NodeRef is_nonzero(NodeRef a);
NodeRef is_zero(NodeRef a);
NodeRef select(NodeRef condition, NodeRef if_true, NodeRef if_false);

// `if_true`, or else it fails with `status`.
NodeRef only_if(NodeRef condition, NodeRef if_true, trace::ValueStatus status);
// These evaluate `second` only if they must.
NodeRef both(NodeRef first, NodeRef second);
NodeRef either(NodeRef first, NodeRef second);

using Step = std::function<NodeRef(const NodeRef& cursor)>;
NodeRef cursor();
// The first cursor that `is_done`, from `first` on.
NodeRef search(NodeRef first, const Step& is_done, const Step& next, uint32_t most_rounds,
               NodeRef invariant = nullptr);

// For what takes more than an expression. It may fail, and it evaluates `operands`, of which some may be
// null.
NodeRef written(std::function<ir::Operand(IrBuilder&)> write, std::span<const NodeRef> operands);
// `a` is not 0.
NodeRef highest_bit(NodeRef a);

bool same(const NodeRef& left, const NodeRef& right);

}  // namespace node
}  // namespace weft::lang
