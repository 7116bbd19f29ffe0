#include "codegen/guard.h"

#include "codegen/program.h"

namespace weft::codegen {
namespace {

using Instructions = std::span<const ir::Instruction>;

bool is_lone_probe(const SiteWork& work) {
  const BuiltInWork& built_in = work.built_in;
  return work.probes.size() == 1 && !work.probes.front().condition_code && work.opens.empty() &&
         work.closes.empty() && !work.completes_tail_calls && !work.discards_tail_calls && !work.unwinds_to &&
         !built_in.return_site && !built_in.support && !built_in.entry && !built_in.exit;
}

// Whether a jump to `label` does nothing more.
bool leads_to_end(Instructions instructions, ir::Label label) {
  bool has_arrived = false;
  for (const ir::Instruction& instruction : instructions) {
    if (instruction.op == ir::Op::label) {
      has_arrived |= instruction.label == label;
    } else if (has_arrived) {
      if (instruction.op != ir::Op::jump) return false;
      label = instruction.label;
      has_arrived = false;
    }
  }
  return has_arrived;
}

// Whether comparing the low bytes gives what comparing their extension would.
bool can_compare_narrow(const ir::Instruction& extension, ir::Condition condition, uint64_t constant) {
  const unsigned bits = 8U * extension.width;
  if (bits == 64) return false;
  if (extension.op == ir::Op::sign_extend) return (constant + (uint64_t{1} << (bits - 1))) >> bits == 0;
  return constant >> bits == 0 && condition != ir::Condition::less_signed &&
         condition != ir::Condition::less_or_equal_signed;
}

}  // namespace

std::optional<Guard> find_guard(const SiteWork& work) {
  using Kind = ir::Operand::Kind;
  if (!is_lone_probe(work)) return std::nullopt;
  const Instructions instructions = work.probes.front().program->instructions;
  if (instructions.size() < 2) return std::nullopt;
  const ir::Instruction& first = instructions[0];
  const bool extends = first.op == ir::Op::sign_extend || first.op == ir::Op::zero_extend;
  const ir::Instruction& branch = instructions[extends ? 1 : 0];
  if (branch.op != ir::Op::branch || branch.condition >= ir::Condition::float_equal ||
      !leads_to_end(instructions, branch.label)) {
    return std::nullopt;
  }

  const bool swapped = branch.a.kind == Kind::constant;
  ir::Operand value = swapped ? branch.b : branch.a;
  const ir::Operand bound = swapped ? branch.a : branch.b;
  if (bound.kind != Kind::constant) return std::nullopt;
  if (extends) {
    if (value != ir::Operand::temp(first.result) || !can_compare_narrow(first, branch.condition, bound.value))
      return std::nullopt;
    value = first.a;
  } else if (!fits_int32(bound.value)) {
    return std::nullopt;
  }
  if (value.kind != Kind::reg) return std::nullopt;

  const unsigned width = extends ? first.width : 8;
  const unsigned unused_bits = 64 - 8 * width;
  x86::CondCode holds = condition_code(branch.condition);
  if (swapped) holds = x86::reverseCond(holds);
  return Guard{low_bytes(x86::gpq(static_cast<uint32_t>(value.value)), width),
               static_cast<int64_t>(bound.value << unused_bits) >> unused_bits,
               branch.negated ? holds : x86::negateCond(holds)};
}

}  // namespace weft::codegen
