#include "patch/flow_graph.h"

#include <Zydis/Mnemonic.h>

#include <algorithm>
#include <array>
#include <map>

#include "patch/jump_tables.h"
#include "patch/module_code_state.h"
#include "patch/operands.h"
#include "symbols/code_description.h"
#include "symbols/sorted.h"

namespace weft::patch {
namespace {

constexpr std::array<std::string_view, 16> kNeverReturning = {
    "abort",         "exit",           "_exit",         "__assert_fail", "__stack_chk_fail", "__chk_fail",
    "longjmp",       "siglongjmp",     "__longjmp_chk", "pthread_exit",  "_Unwind_Resume",   "__cxa_throw",
    "__cxa_rethrow", "std::terminate", "err",           "errx"};
constexpr std::array<std::string_view, 6> kBulkFunctions = {"memset", "memcpy", "memmove",
                                                            "memcmp", "bcmp",   "strlen"};
constexpr std::array<std::string_view, 12> kPackedIntegerWork = {
    "padd", "psub", "pmul", "pmadd", "pcmp", "pmin", "pmax", "psr", "psl", "pack", "pshuf", "psad"};
constexpr std::array<std::string_view, 10> kPackedFloatWork = {"add", "sub",  "mul", "div", "min",
                                                               "max", "sqrt", "fm",  "fnm", "cvt"};

// Without "@plt". Empty if the call is indirect.
std::string name_of_callee(const symbols::Module& module, const Instruction& call) {
  if (call.reference != Instruction::Reference::branch) return "";
  if (symbols::stub_section_at(module, call.target) == nullptr) {
    const symbols::CodeUnit* unit = module.code_unit_at(call.target);
    return unit != nullptr ? std::string(unit->name) : "";
  }
  const std::vector<std::string> names = symbols::describe_code(module, call.target).functions;
  return names.empty() ? "" : names.front().substr(0, names.front().find('@'));
}

bool is_vector_arithmetic(std::string_view mnemonic) {
  if (mnemonic.starts_with('v')) mnemonic.remove_prefix(1);
  const auto starts_it = [&](std::string_view start) { return mnemonic.starts_with(start); };
  const bool is_packed = mnemonic.ends_with("ps") || mnemonic.ends_with("pd") || mnemonic.ends_with("dq");
  return std::ranges::any_of(kPackedIntegerWork, starts_it) ||
         (is_packed && std::ranges::any_of(kPackedFloatWork, starts_it));
}

// Spills and constants say nothing about the source.
Trait trait_of_access(const Operands& operands) {
  for (const ZydisDecodedOperand& operand : operands.all()) {
    if (operand.type != ZYDIS_OPERAND_TYPE_MEMORY || operand.mem.base == ZYDIS_REGISTER_RSP) continue;
    const bool is_wide = operand.size >= 128;
    if ((operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0)
      return is_wide ? Trait::vector_store : Trait::store;
    if (is_wide && operand.mem.base != ZYDIS_REGISTER_RIP) return Trait::vector_load;
    if ((operand.actions & ZYDIS_OPERAND_ACTION_MASK_READ) != 0) return Trait::load;
  }
  return Trait::none;
}

}  // namespace

FlowGraph::FlowGraph(ModuleCode& code, std::span<const FileRange> ranges)
    : code_(code), map_(code.state().map()) {
  std::vector<FileRange> sorted(ranges.begin(), ranges.end());
  std::ranges::sort(sorted, {}, &FileRange::begin);
  FileAddress next;
  for (const FileRange range : sorted) {
    for (next = std::max(next, range.begin); next < range.end; next = nodes_.back().instruction.end()) {
      const CodeStretch* stretch = map_.analysed_at(next);
      if (stretch == nullptr) break;
      nodes_.push_back({stretch->holding(next)});
    }
  }
  if (!ranges.empty()) entry_ = index_at(ranges.front().begin);
  std::vector<Index> indirect;
  for (Index index = 0; index < size(); index++) {
    if (nodes_[index].instruction.kind == Instruction::Kind::indirect_jump) indirect.push_back(index);
    link_direct(index);
  }
  if (!indirect.empty()) link_indirect(indirect);
  cut_off_padding();
}

std::optional<FlowGraph::Index> FlowGraph::index_at(FileAddress address) const {
  const auto found = std::ranges::lower_bound(nodes_, address, {},
                                              [](const Node& node) { return node.instruction.address; });
  if (found == nodes_.end() || found->instruction.address != address) return std::nullopt;
  return static_cast<Index>(found - nodes_.begin());
}

void FlowGraph::link(Index from, FileAddress to) {
  const std::optional<Index> target = index_at(to);
  if (!target || std::ranges::count(nodes_[from].successors, *target) != 0) return;
  nodes_[from].successors.push_back(*target);
  nodes_[*target].predecessors.push_back(from);
}

void FlowGraph::link_direct(Index index) {
  const Instruction& instruction = nodes_[index].instruction;
  if (instruction.is_direct_jump()) link(index, instruction.target);
  nodes_[index].leaves = instruction.kind == Instruction::Kind::ret ||
                         (instruction.is_direct_jump() && !index_at(instruction.target));
  const bool stops =
      instruction.kind == Instruction::Kind::fault || (instruction.is_call() && !returns(instruction));
  if (instruction.falls_through() && !stops) link(index, instruction.end());
}

// What follows a call that never returns is padding, or has another way in.
bool FlowGraph::returns(const Instruction& call) const {
  const Instruction* next = map_.decoded_instruction(call.end());
  if (next != nullptr && !next->is_filler() && map_.marks(call.end()) == 0) return true;
  const std::string name = name_of_callee(map_.module(), call);
  if (std::ranges::count(kNeverReturning, name) != 0 || name.starts_with("std::__throw_")) return false;
  if (name.empty() || symbols::stub_section_at(map_.module(), call.target) != nullptr) return true;
  const Result<std::vector<FunctionExit>> exits = code_.exits_of(call.target, {});
  return !exits || !exits->empty();
}

void FlowGraph::link_indirect(std::span<const Index> jumps) {
  std::vector<FileAddress> bases;
  for (const Node& node : nodes_) {
    const Instruction::Reference reference = node.instruction.reference;
    if (reference == Instruction::Reference::address || reference == Instruction::Reference::absolute)
      bases.push_back(node.instruction.target);
  }
  symbols::sort_and_deduplicate(bases);
  std::map<FileAddress, std::vector<FileAddress>> tables;
  for (const FileAddress base : bases) {
    std::vector<FileAddress> targets = relative_table(map_, base);
    const auto next = std::ranges::upper_bound(bases, base);
    for (FileAddress at = base; targets.size() < kLongestTable && (next == bases.end() || at < *next);
         at = at + sizeof(uint64_t)) {
      const std::optional<FileAddress> target = map_.pointer_at(at);
      if (!target || !index_at(*target)) break;
      targets.push_back(*target);
    }
    std::erase_if(targets,
                  [&](FileAddress target) { return !index_at(target) || index_at(target) == entry_; });
    symbols::sort_and_deduplicate(targets);
    if (!targets.empty()) tables.emplace(base, std::move(targets));
  }

  // A table whose address is not loaded just before its jump may be that of any other such jump.
  std::vector<Index> without_table;
  std::map<FileAddress, std::vector<FileAddress>> unclaimed = tables;
  for (const Index jump : jumps) {
    Index at = jump;
    while (!tables.contains(nodes_[at].instruction.target) && continues_block(at)) at--;
    const auto table = tables.find(nodes_[at].instruction.target);
    if (table == tables.end()) {
      without_table.push_back(jump);
      continue;
    }
    for (const FileAddress target : table->second) link(jump, target);
    unclaimed.erase(table->first);
  }
  for (const Index jump : without_table) {
    for (const auto& [base, targets] : unclaimed.empty() ? tables : unclaimed) {
      for (const FileAddress target : targets) link(jump, target);
    }
    nodes_[jump].leaves = nodes_[jump].successors.empty();
  }
}

// The padding between a jump and an aligned label is no way into that label.
void FlowGraph::cut_off_padding() {
  for (Index index = 0; index < size(); index++) {
    Node& node = nodes_[index];
    if (!node.instruction.is_filler() || !node.predecessors.empty() || index == entry_) continue;
    for (const Index successor : std::exchange(node.successors, {}))
      std::erase(nodes_[successor].predecessors, index);
  }
}

bool FlowGraph::falls_into(Index from, Index to) const {
  const Instruction& instruction = nodes_[from].instruction;
  return to == from + 1 && instruction.falls_through() &&
         std::ranges::count(nodes_[from].successors, to) != 0;
}

bool FlowGraph::continues_block(Index index) const {
  return index != entry_ && nodes_[index].predecessors.size() == 1 && index != 0 &&
         falls_into(index - 1, index) && !nodes_[index - 1].instruction.is_direct_jump();
}

Trait FlowGraph::trait_of(Index index) const {
  const Instruction& instruction = nodes_[index].instruction;
  if (instruction.kind == Instruction::Kind::ret) return Trait::leave;
  if (instruction.is_call() || (nodes_[index].leaves && instruction.is_terminator())) {
    const bool is_bulk = std::ranges::count(kBulkFunctions, name_of_callee(map_.module(), instruction)) != 0;
    return is_bulk ? Trait::bulk_call : Trait::call;
  }
  if (instruction.kind == Instruction::Kind::jump) return Trait::none;
  if (instruction.is_direct_jump() || instruction.is_terminator()) return Trait::branch;
  if (instruction.kind != Instruction::Kind::plain) return Trait::none;
  const Operands operands(map_.bytes(instruction.range()));
  const std::string_view mnemonic = ZydisMnemonicGetString(operands.mnemonic());
  if (is_vector_arithmetic(mnemonic)) return Trait::vector_arithmetic;
  if (mnemonic.starts_with("cmov") || mnemonic.starts_with("set") || mnemonic == "sbb" || mnemonic == "adc")
    return Trait::selection;
  return trait_of_access(operands);
}

uint8_t FlowGraph::condition_for(Index jump, Index to) const {
  const uint8_t taken = condition_code(map_.bytes(nodes_[jump].instruction.range()));
  return falls_into(jump, to) ? taken ^ 1U : taken;
}

}  // namespace weft::patch
