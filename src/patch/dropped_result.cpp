#include "patch/dropped_result.h"

#include <set>

#include "patch/module_code_state.h"
#include "patch/operands.h"
#include "symbols/scope.h"

namespace weft::patch {
namespace {

// The general registers by their numbers, and above them xmm0 and xmm1.
using ResultBits = uint32_t;

constexpr ResultBits general_bit(Register reg) { return ResultBits{1} << static_cast<unsigned>(reg); }
constexpr ResultBits vector_bit(uint64_t number) { return number < 2 ? ResultBits{1} << (16 + number) : 0; }

constexpr size_t kLongestResultSearch = 256;

ResultBits result_bit(ZydisRegister reg) {
  if (const auto general = general_register(reg)) return general_bit(*general);
  const ZydisRegisterClass kind = ZydisRegisterGetClass(reg);
  const bool is_vector = kind >= ZYDIS_REGCLASS_XMM && kind <= ZYDIS_REGCLASS_ZMM;
  return is_vector ? vector_bit(static_cast<uint64_t>(ZydisRegisterGetId(reg))) : 0;
}

// Such as `xor %eax,%eax`, which does not depend on its operand.
bool is_zeroing_idiom(const Operands& operands) {
  const std::set<ZydisMnemonic> listed = {ZYDIS_MNEMONIC_XOR,   ZYDIS_MNEMONIC_PXOR,   ZYDIS_MNEMONIC_XORPS,
                                          ZYDIS_MNEMONIC_XORPD, ZYDIS_MNEMONIC_VPXOR,  ZYDIS_MNEMONIC_VXORPS,
                                          ZYDIS_MNEMONIC_SBB,   ZYDIS_MNEMONIC_VXORPD, ZYDIS_MNEMONIC_SUB};
  if (!listed.contains(operands.mnemonic())) return false;
  const size_t last = operands.instruction().operand_count_visible - 1U;
  return operands[last].type == ZYDIS_OPERAND_TYPE_REGISTER &&
         operands[last - 1].type == ZYDIS_OPERAND_TYPE_REGISTER &&
         operands[last].reg.value == operands[last - 1].reg.value;
}

struct RegisterUse {
  ResultBits read = 0;
  ResultBits written = 0;
};

RegisterUse register_use(const Operands& operands) {
  RegisterUse use;
  for (const ZydisDecodedOperand& operand : operands.all()) {
    if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY)
      use.read |= result_bit(operand.mem.base) | result_bit(operand.mem.index);
    if (operand.type != ZYDIS_OPERAND_TYPE_REGISTER) continue;
    if ((operand.actions & ZYDIS_OPERAND_ACTION_MASK_READ) != 0) use.read |= result_bit(operand.reg.value);
    if ((operand.actions & ZYDIS_OPERAND_ACTION_WRITE) != 0) use.written |= result_bit(operand.reg.value);
  }
  if (is_zeroing_idiom(operands)) use.read = 0;
  return use;
}

class ResultSearch {
 public:
  explicit ResultSearch(ModuleCode::State& code) : code_(code) {}

  // Those of the registers that the function around `address` returns which are known to hold a result.
  ResultBits kept_by(FileAddress address) {
    const std::unique_ptr<symbols::Scope> scope = scope_around(address);
    const ResultBits result = declared_result(*scope);
    const std::optional<FileAddress> entry = scope->function_entry();
    if (result == 0 || !entry || !code_.module->may_drop_result(*entry)) return result;
    if (!searched_.insert(*entry).second) return 0;
    for (const Instruction& branch : code_.map().direct_branches_to(*entry)) {
      if (branch.is_call() ? is_read_from(branch.end(), result) : (kept_by(branch.address) & result) != 0)
        return result;
    }
    return 0;
  }

  [[nodiscard]] std::unique_ptr<symbols::Scope> scope_around(FileAddress address) const {
    return symbols::scope_at({.module = code_.module}, {.address = address}, {});
  }

  static ResultBits declared_result(const symbols::Scope& scope) {
    using TermKind = symbols::Term::Kind;
    const std::optional<symbols::Variable> result = scope.return_value();
    if (!result) return 0;
    ResultBits bits = 0;
    for (const symbols::Piece& piece : result->pieces) {
      if (piece.kind != symbols::Piece::Kind::value) continue;
      if (piece.term->kind == TermKind::reg) bits |= general_bit(static_cast<Register>(piece.term->value));
      if (piece.term->kind == TermKind::vector_low) bits |= vector_bit(piece.term->value);
    }
    return bits;
  }

 private:
  struct Path {
    FileAddress address;
    ResultBits live = 0;
    bool is_in_callee = false;
  };

  bool is_read_from(FileAddress start, ResultBits result) {
    std::vector<Path> pending = {{start, result}};
    std::set<std::pair<FileAddress, ResultBits>> seen;
    while (!pending.empty() && seen.size() < kLongestResultSearch) {
      const Path path = pending.back();
      pending.pop_back();
      if (path.live != 0 && seen.emplace(path.address, path.live).second && step(path, pending)) return true;
    }
    return false;
  }

  // Returns whether the instruction reads the result, and else adds where the path goes on.
  bool step(Path path, std::vector<Path>& pending) {
    const Instruction* instruction = code_.map().decoded_instruction(path.address);
    if (instruction == nullptr || instruction->kind >= Instruction::Kind::fault) return false;
    if (instruction->kind == Instruction::Kind::ret)
      return !path.is_in_callee && (kept_by(path.address) & path.live) != 0;
    if (instruction->kind != Instruction::Kind::nop) {
      const RegisterUse use = register_use(Operands(code_.map().bytes(instruction->range())));
      if ((use.read & path.live) != 0) return true;
      path.live &= ~use.written;
    }
    // The registers of a result are also those of arguments, except for rax.
    if (instruction->kind == Instruction::Kind::call)
      pending.push_back({instruction->target, path.live & ~general_bit(Register::rax), true});
    if (instruction->is_direct_jump()) pending.push_back({instruction->target, path.live, path.is_in_callee});
    if (instruction->falls_through() && !instruction->is_call())
      pending.push_back({instruction->end(), path.live, path.is_in_callee});
    return false;
  }

  ModuleCode::State& code_;
  std::set<FileAddress> searched_;
};

}  // namespace

bool may_have_dropped_result(ModuleCode& code, FileAddress entry) {
  if (!code.state().module->may_drop_result(entry)) return false;
  ResultSearch search(code.state());
  return ResultSearch::declared_result(*search.scope_around(entry)) != 0 && search.kept_by(entry) == 0;
}

}  // namespace weft::patch
