#include "patch/jump_tables.h"

#include <algorithm>

#include "patch/operands.h"

namespace weft::patch {
namespace {

using Reference = Instruction::Reference;

constexpr size_t kLookBack = 48;
constexpr size_t kLookAhead = 4;
// Past this many pairs of a label and a table, a function counts as not understood.
constexpr size_t kMostLabelTables = 1 << 16;

// The last instruction before `index`, in a straight line, that writes the register.
std::optional<size_t> definition_of(const CodeStretch& stretch, size_t index, std::optional<Register> reg) {
  for (size_t step = 1; reg && step <= std::min(index, kLookBack); step++) {
    const Instruction& instruction = stretch.instructions[index - step];
    if (!instruction.falls_through() || instruction.kind == Instruction::Kind::data) break;
    if (instruction.is_call() && reg == Register::rax) break;
    const Operands operands(stretch.bytes_of(instruction));
    if (!operands.writes(*reg)) continue;
    const bool is_copy = operands.mnemonic() == ZYDIS_MNEMONIC_MOV && operands.register_at(1);
    if (!is_copy) return index - step;
    reg = operands.register_at(1);
  }
  return std::nullopt;
}

bool holds_table_entry(const CodeStretch& stretch, size_t index, std::optional<Register> reg) {
  const auto definition = definition_of(stretch, index, reg);
  if (!definition) return false;
  const Operands operands(stretch.bytes_of(stretch.instructions[*definition]));
  if (operands.mnemonic() == ZYDIS_MNEMONIC_MOVSXD && operands.is_memory(1)) return true;
  if (operands.mnemonic() != ZYDIS_MNEMONIC_MOVSXD && operands.mnemonic() != ZYDIS_MNEMONIC_CDQE)
    return false;
  const auto load = definition_of(stretch, *definition, operands.register_at(1));
  if (!load) return false;
  const Operands loaded(stretch.bytes_of(stretch.instructions[*load]));
  return loaded.mnemonic() == ZYDIS_MNEMONIC_MOV && loaded.is_memory(1);
}

JumpForm form_of_load(const Instruction& load) {
  if (load.reference != Reference::absolute) return {};
  return {JumpForm::Kind::absolute_table, load.target};
}

bool takes_address(const InstructionMap& code, const Instruction& instruction) {
  return instruction.reference == Reference::address ||
         (instruction.reference == Reference::absolute && !code.module().is_position_independent());
}

bool is_inner_label(const CodeStretch& stretch, FileAddress address) {
  return address != stretch.range.begin && stretch.unit().contains(address) &&
         stretch.holding(address).address == address &&
         stretch.holding(address).kind != Instruction::Kind::data;
}

bool stores_result(const CodeStretch& stretch, size_t index) {
  const Operands taken(stretch.bytes_of(stretch.instructions[index]));
  if (taken.is_memory(0)) return true;
  const auto reg = taken.register_at(0);
  const size_t end = std::min(index + 1 + kLookAhead, stretch.instructions.size());
  for (size_t next = index + 1; reg && next < end; next++) {
    const Operands use(stretch.bytes_of(stretch.instructions[next]));
    if (use.mnemonic() == ZYDIS_MNEMONIC_MOV && use.is_memory(0) && use.register_at(1) == reg) return true;
    if (use.mnemonic() == ZYDIS_MNEMONIC_PUSH && use.register_at(0) == reg) return true;
    if (use.mentions(*reg)) break;
  }
  return false;
}

}  // namespace

JumpForm form_of_jump(const CodeStretch& stretch, size_t index) {
  const Operands jump(stretch.bytes_of(stretch.instructions[index]));
  if (jump.is_memory(0)) return form_of_load(stretch.instructions[index]);
  const auto definition = definition_of(stretch, index, jump.register_at(0));
  if (!definition) return {};
  const Instruction& instruction = stretch.instructions[*definition];
  const Operands operands(stretch.bytes_of(instruction));
  const auto sum_of = [&](std::optional<Register> left, std::optional<Register> right) {
    const bool from_table =
        holds_table_entry(stretch, *definition, left) || holds_table_entry(stretch, *definition, right);
    return JumpForm{from_table ? JumpForm::Kind::relative_table : JumpForm::Kind::computed};
  };
  switch (operands.mnemonic()) {
    case ZYDIS_MNEMONIC_MOV:
      return operands.is_memory(1) ? form_of_load(instruction) : JumpForm{};
    case ZYDIS_MNEMONIC_ADD:
      return sum_of(operands.register_at(0), operands.register_at(1));
    case ZYDIS_MNEMONIC_SUB:
      return {JumpForm::Kind::computed};
    case ZYDIS_MNEMONIC_LEA:
      if (instruction.is_rip_relative()) return {};
      if (operands[1].mem.scale > 1 || operands[1].mem.disp.value != 0) return {JumpForm::Kind::computed};
      return sum_of(general_register(operands[1].mem.base), general_register(operands[1].mem.index));
    default:
      return {};
  }
}

std::optional<FileAddress> relative_entry(ByteView table, size_t index, FileAddress origin) {
  const auto entry = read_at<int32_t>(table, index * sizeof(int32_t));
  return entry ? std::optional(origin + static_cast<uint64_t>(int64_t{*entry})) : std::nullopt;
}

std::vector<FileAddress> relative_table(const InstructionMap& code, FileAddress base) {
  const ByteView entries = code.module().bytes_at(base);
  const size_t most = std::min(kLongestTable, (code.next_taken_address(base) - base) / sizeof(int32_t));
  std::vector<FileAddress> targets;
  while (targets.size() < most) {
    const auto target = relative_entry(entries, targets.size(), base);
    // A case that cannot happen may point just past the end of the code.
    if (!target || !(code.is_code(*target) || code.is_code(*target - 1))) break;
    targets.push_back(*target);
  }
  // Most addresses in code are those of functions, whose first bytes may look like one entry.
  if (targets.size() == 1 && code.is_code(base)) targets.clear();
  return targets;
}

std::vector<FileAddress> addresses_taken(const InstructionMap& code, const CodeStretch& stretch) {
  std::vector<FileAddress> addresses;
  for (const Instruction& instruction : stretch.instructions) {
    if (takes_address(code, instruction)) addresses.push_back(instruction.target);
  }
  std::ranges::sort(addresses);
  addresses.erase(std::ranges::unique(addresses).begin(), addresses.end());
  return addresses;
}

std::vector<FileAddress> label_table_targets(InstructionMap& code, const CodeStretch& stretch) {
  const std::vector<FileAddress> addresses = addresses_taken(code, stretch);
  std::vector<FileAddress> targets;
  size_t pairs = 0;
  for (const FileAddress origin : addresses) {
    if (!is_inner_label(stretch, origin)) continue;
    pairs += addresses.size();
    if (pairs > kMostLabelTables) return {};
    for (const FileAddress base : addresses) {
      const ByteView entries = base == origin ? ByteView{} : code.module().bytes_at(base);
      for (size_t index = 0; index < kLongestTable && targets.size() < kMostLabelTables * 16; index++) {
        const auto target = relative_entry(entries, index, origin);
        if (!target || !is_inner_label(stretch, *target)) break;
        targets.push_back(*target);
      }
    }
  }
  return targets;
}

std::vector<FileAddress> stored_labels(const InstructionMap& code, const CodeStretch& stretch) {
  std::vector<FileAddress> labels;
  for (size_t index = 0; index < stretch.instructions.size(); index++) {
    const Instruction& instruction = stretch.instructions[index];
    if (takes_address(code, instruction) && is_inner_label(stretch, instruction.target) &&
        stores_result(stretch, index)) {
      labels.push_back(instruction.target);
    }
  }
  return labels;
}

bool has_computed_jump(InstructionMap& code, const CodeStretch& stretch) {
  bool needs_table = false;
  for (size_t index = 0; index < stretch.instructions.size(); index++) {
    if (stretch.instructions[index].kind != Instruction::Kind::indirect_jump) continue;
    const JumpForm::Kind kind = form_of_jump(stretch, index).kind;
    if (kind == JumpForm::Kind::computed) return true;
    needs_table |= kind == JumpForm::Kind::relative_table;
  }
  const auto is_table = [&](FileAddress base) { return !relative_table(code, base).empty(); };
  return needs_table && std::ranges::none_of(addresses_taken(code, stretch), is_table) &&
         label_table_targets(code, stretch).empty();
}

}  // namespace weft::patch
