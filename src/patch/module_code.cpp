#include "patch/module_code.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "patch/byte_search.h"
#include "patch/jump_tables.h"
#include "patch/module_code_state.h"
#include "patch/operands.h"
#include "symbols/module_state.h"

namespace weft::patch {
namespace {

using Kind = Instruction::Kind;

constexpr size_t kNumberSearchSteps = 512;
constexpr uint64_t kNumberSearchBytes = 4096;

Result<codegen::JumpOperand> operand_of(const Instruction& jump, ByteView bytes, LoadBias bias) {
  const Operands operands(bytes);
  if (!operands.is_memory(0)) return codegen::JumpOperand{.base = operands.register_at(0)};
  const auto& memory = operands[0].mem;
  if (memory.segment == ZYDIS_REGISTER_FS || memory.segment == ZYDIS_REGISTER_GS ||
      operands.instruction().address_width != 64) {
    return error("site.unusual_exit", {{"address", Hex{jump.address.value}}});
  }
  return codegen::JumpOperand{.base = general_register(memory.base),
                              .index = general_register(memory.index),
                              .scale = std::max<uint8_t>(memory.scale, 1),
                              .displacement = jump.is_rip_relative()
                                                  ? bias.to_runtime(jump.target).value
                                                  : static_cast<uint64_t>(memory.disp.value),
                              .in_memory = true};
}

Result<codegen::Exit> describe_exit(const Instruction& instruction, ByteView bytes, const FunctionFlow& flow,
                                    LoadBias bias) {
  using ExitKind = codegen::Exit::Kind;
  if (instruction.kind == Kind::ret) return codegen::Exit{ExitKind::ret};
  if (instruction.kind == Kind::jump)
    return codegen::Exit{.kind = ExitKind::tail_call, .target = instruction.target};
  if (instruction.kind == Kind::conditional_jump) {
    return codegen::Exit{.kind = ExitKind::conditional_tail_call,
                         .condition_code = condition_code(bytes),
                         .target = instruction.target};
  }
  codegen::Exit exit{ExitKind::indirect_jump};
  exit.operand = WEFT_TRY(operand_of(instruction, bytes, bias));
  for (const FileRange range : flow.code) exit.own_code.push_back(bias.to_runtime(range));
  return exit;
}

// Whether some path to the instruction at `index` leaves `number` in rax.
bool is_given_number(const CodeStretch& stretch, size_t index, uint32_t number) {
  // Each is a register whose value before an instruction is wanted.
  std::vector<std::pair<size_t, Register>> pending = {{index, Register::rax}};
  std::set<std::pair<size_t, Register>> seen;
  while (!pending.empty() && seen.size() < kNumberSearchSteps) {
    const auto [at, reg] = pending.back();
    pending.pop_back();
    if (!seen.emplace(at, reg).second) continue;
    for (const Branch& branch : stretch.branches_to(stretch.instructions[at].address)) {
      if (stretch.range.contains(branch.source)) pending.emplace_back(stretch.index_of(branch.source), reg);
    }
    if (at == 0 || !stretch.instructions[at - 1].falls_through()) continue;
    const Instruction& before = stretch.instructions[at - 1];
    if (before.ends_window() && reg == Register::rax) continue;
    const Operands operands(stretch.bytes_of(before));
    const bool is_move =
        operands.mnemonic() == ZYDIS_MNEMONIC_MOV || operands.mnemonic() == ZYDIS_MNEMONIC_MOVSXD;
    if (!operands.writes(reg)) {
      pending.emplace_back(at - 1, reg);
    } else if (is_move && operands.register_at(1)) {
      pending.emplace_back(at - 1, *operands.register_at(1));
    } else if (is_move && operands.is_immediate(1)) {
      if (operands[1].imm.value.u == number) return true;
    } else if (operands.mnemonic() == ZYDIS_MNEMONIC_XOR && operands.register_at(1) == reg && number == 0) {
      return true;
    }
  }
  return false;
}

// Saves decoding most functions, and scanning most modules.
bool has_number_nearby(const symbols::Module& module, FileAddress address, uint32_t number) {
  FileRange near{address - std::min(address.value, kNumberSearchBytes), address + kNumberSearchBytes};
  const auto narrow = [&](FileRange to) {
    near = {std::max(near.begin, to.begin), std::min(near.end, to.end)};
  };
  for (const symbols::Segment& segment : module.segments()) {
    if (segment.range.contains(address)) narrow(segment.range);
  }
  if (const symbols::CodeUnit* unit = module.code_unit_at(address)) narrow(unit->range);
  const std::string_view code = as_text(module.bytes_at(near.begin)).substr(0, near.size());
  return number == 0 || code.find(as_text(bytes_of(number))) != std::string_view::npos;
}

}  // namespace

InstructionMap& ModuleCode::State::map() {
  if (!map_) map_.emplace(*module, possible_system_calls());
  return *map_;
}

std::span<const FileAddress> ModuleCode::State::possible_system_calls() {
  if (system_calls_) return *system_calls_;
  system_calls_.emplace();
  for (const symbols::Segment& segment : module->segments()) {
    if (!segment.executable) continue;
    for_each_pair_where(
        *module, segment.bytes, [](Lanes first, Lanes second) { return (first == 0x0f) & (second == 0x05); },
        [&](size_t second) { system_calls_->push_back(segment.range.begin + (second - 1)); });
  }
  return *system_calls_;
}

const FunctionFlow& ModuleCode::State::flow_of(FileAddress entry) {
  auto found = flows_.find(entry);
  if (found == flows_.end()) found = flows_.emplace(entry, follow_function(map(), entry)).first;
  return found->second;
}

std::span<const Instruction> ModuleCode::State::instructions_from(FileAddress address) {
  const CodeStretch* stretch = map().decoded_at(address);
  if (stretch == nullptr) return {};
  const size_t first = stretch->index_of(address);
  const FileAddress end = address < stretch->unit_end ? stretch->unit_end : stretch->range.end;
  return std::span(stretch->instructions).subspan(first, stretch->index_of(end - 1) + 1 - first);
}

std::vector<FileAddress> ModuleCode::State::branches_past(SiteKey site) {
  if (site.arrival == Arrival::call) return flow_of(site.address).loops;
  std::vector<FileAddress> sources;
  for (const Branch& branch : map().analysed_at(site.address)->branches_to(site.address))
    sources.push_back(branch.source);
  return sources;
}

ModuleCode::ModuleCode(std::shared_ptr<symbols::Module> module)
    : state_(std::make_unique<State>(std::move(module))) {}

ModuleCode::~ModuleCode() = default;

Result<void> ModuleCode::check_instruction_start(FileAddress address) {
  const CodeStretch* stretch = state_->map().decoded_at(address);
  if (stretch == nullptr) return error("site.not_code", {{"address", Hex{address.value}}});
  const Instruction& instruction = stretch->holding(address);
  if (instruction.kind == Kind::data) return error("site.undecodable", {{"address", Hex{address.value}}});
  if (instruction.address == address) return {};
  const std::vector<std::string> nearest = {fmt::format("{:#x}", instruction.address.value),
                                            fmt::format("{:#x}", instruction.end().value)};
  return error("site.inside_instruction", {{"address", Hex{address.value}}, {"nearest", nearest}});
}

Result<std::vector<FunctionExit>> ModuleCode::exits_of(FileAddress entry, LoadBias bias) {
  WEFT_TRY(check_instruction_start(entry));
  const FunctionFlow& flow = state_->flow_of(entry);
  if (flow.why_no_exits) return *flow.why_no_exits;
  std::vector<FunctionExit> exits;
  for (const Instruction& instruction : flow.exits) {
    const ByteView bytes = state_->map().bytes(instruction.range());
    codegen::Exit exit = WEFT_TRY(describe_exit(instruction, bytes, flow, bias));
    exits.push_back({instruction.address, std::move(exit)});
  }
  return exits;
}

bool ModuleCode::shares_exits(FileAddress entry) { return state_->flow_of(entry).shares_code; }

std::vector<FunctionExit> ModuleCode::falls_of(FileAddress entry) {
  using ExitKind = codegen::Exit::Kind;
  const FunctionFlow& flow = state_->flow_of(entry);
  std::vector<FunctionExit> falls;
  for (const Instruction& last : flow.falls) {
    if (last.may_change_rsp || last.kind == Kind::counted_jump) continue;
    codegen::Exit exit{.kind = ExitKind::tail_call, .target = last.end(), .is_fall = true};
    if (last.kind == Kind::conditional_jump &&
        !std::ranges::binary_search(flow.exits, last.address, {}, &Instruction::address)) {
      exit.kind = ExitKind::conditional_tail_call;
      exit.condition_code = condition_code(state_->map().bytes(last.range())) ^ 1U;
    }
    falls.push_back({last.address, std::move(exit)});
  }
  return falls;
}

std::vector<FileAddress> ModuleCode::branch_targets_of(FileAddress entry) {
  std::vector<FileAddress> targets;
  for (const Instruction& instruction : state_->instructions_from(entry)) {
    if (instruction.reference == Instruction::Reference::branch) targets.push_back(instruction.target);
  }
  return targets;
}

std::optional<FileAddress> ModuleCode::first_loop_of(FileAddress entry) {
  const std::span<const Instruction> instructions = state_->instructions_from(entry);
  std::optional<FileAddress> first;
  for (const Instruction& instruction : instructions) {
    if (instruction.is_direct_jump() && entry <= instruction.target &&
        instruction.target <= instruction.address)
      first = std::min(first.value_or(instruction.target), instruction.target);
  }
  if (first || instructions.empty() || !instructions.back().is_direct_jump()) return first;
  // Where each basic block is a unit of its own, a loop is out of sight.
  const symbols::Module& module = *state_->module;
  if (module.state().symbols().function_at(instructions.back().target) == nullptr ||
      module.function_ranges(entry).size() > 2)
    return instructions.back().end();
  return std::nullopt;
}

std::optional<FileAddress> ModuleCode::call_before(FileAddress return_address) {
  const CodeStretch* stretch = state_->map().decoded_at(return_address - 1);
  if (stretch == nullptr) return std::nullopt;
  const Instruction& instruction = stretch->holding(return_address - 1);
  const bool is_call =
      instruction.is_call() || (instruction.kind == Kind::fixed &&
                                Operands(stretch->bytes_of(instruction)).mnemonic() == ZYDIS_MNEMONIC_CALL);
  return is_call && instruction.end() == return_address ? std::optional(instruction.address) : std::nullopt;
}

std::vector<SystemCallSite> ModuleCode::find_system_calls(std::span<const uint32_t> numbers) {
  const auto [known, is_new] = state_->calls_by_numbers.try_emplace({numbers.begin(), numbers.end()});
  std::vector<SystemCallSite>& found = known->second;
  if (!is_new) return found;
  for (const FileAddress address : state_->possible_system_calls()) {
    state_->module->note_read(2 * kNumberSearchBytes);
    for (const uint32_t number : numbers) {
      if (!has_number_nearby(*state_->module, address, number)) continue;
      const Instruction* instruction = state_->map().decoded_instruction(address);
      if (instruction == nullptr || instruction->kind != Kind::system_call) break;
      const CodeStretch& stretch = *state_->map().analysed_at(address);
      if (is_given_number(stretch, stretch.index_of(address), number))
        found.push_back({instruction->range(), number});
    }
  }
  return found;
}

// wrgsbase is f3, perhaps a REX prefix, 0f ae, and 11 011 rrr.
std::vector<FileAddress> ModuleCode::find_gs_base_writes() {
  if (state_->gs_base_writes) return *state_->gs_base_writes;
  std::vector<FileAddress>& found = state_->gs_base_writes.emplace();
  for (const symbols::Segment& segment : state_->module->segments()) {
    if (!segment.executable) continue;
    const auto byte_at = [&](size_t offset) { return read_at<uint8_t>(segment.bytes, offset).value_or(0); };
    const auto is_opcode = [](Lanes first, Lanes second) { return (first == 0x0f) & (second == 0xae); };
    for_each_pair_where(*state_->module, segment.bytes, is_opcode, [&](size_t at) {
      const size_t start = at - ((byte_at(at - 2) & 0xf0) == 0x40 ? 3 : 2);
      const FileAddress address = segment.range.begin + start;
      if ((byte_at(at + 1) & 0xf8) == 0xd8 && byte_at(start) == 0xf3 && check_instruction_start(address))
        found.push_back(address);
    });
  }
  return found;
}

std::vector<FileAddress> ModuleCode::ifunc_candidates(FileAddress entry) {
  if (!check_instruction_start(entry)) return {};
  InstructionMap& code = state_->map();
  std::set<FileAddress> taken;
  for (const FileRange range : state_->flow_of(entry).code) {
    const CodeStretch& stretch = *code.decoded_at(range.begin);
    for (const FileAddress address : addresses_taken(code, stretch)) taken.insert(address);
    for (const Instruction& instruction : stretch.instructions) {
      if (instruction.reference != Instruction::Reference::memory || instruction.kind != Kind::plain)
        continue;
      if (const auto pointer = code.pointer_at(instruction.target)) taken.insert(*pointer);
    }
  }
  std::vector<FileAddress> candidates;
  for (const FileAddress address : taken) {
    const symbols::CodeUnit* unit = state_->module->code_unit_at(address);
    const bool starts_function = unit != nullptr ? unit->range.begin == address : code.is_code(address);
    if (starts_function) candidates.push_back(address);
  }
  return candidates;
}

}  // namespace weft::patch
