#include "patch/function_flow.h"

#include <algorithm>
#include <map>

#include "patch/jump_tables.h"
#include "patch/stack_depth.h"
#include "symbols/function_names.h"

namespace weft::patch {
namespace {

using Kind = Instruction::Kind;
using Base = symbols::UnwindRow::Base;

// The state just after a call: only the return address is on the stack.
bool is_fresh(const symbols::UnwindRow& row) { return row.base == Base::rsp && row.offset == 8; }

bool may_be_entry(const symbols::UnwindRow& row) {
  return is_fresh(row) || row.base == Base::unknown || row.base == Base::plt;
}

bool is_cold_name(std::string_view name) { return symbols::role_of(name) == symbols::SymbolRole::cold_part; }

class Follower {
 public:
  Follower(InstructionMap& code, FileAddress entry)
      : code_(code), module_(code.module()), entry_(entry), home_(*code.analysed_at(entry)) {}

  FunctionFlow run() {
    has_unwind_rows_ = module_.unwind_row_at(entry_).base != Base::unknown;
    if (!may_be_entry(module_.unwind_row_at(entry_)) || is_cold_name(name_at(entry_))) {
      fail(error("site.not_called", {{"address", Hex{entry_.value}}}));
    }
    join(home_).is_own = true;
    for (const FileRange range : module_.function_ranges(entry_)) {
      if (const CodeStretch* stretch = code_.analysed_at(range.begin)) join(*stretch).is_own = true;
    }
    pending_.push_back({entry_, StackDepth::at_entry()});
    // Tables come last, when it is known which parts are the function's.
    while (!pending_.empty() || !indirect_jumps_.empty()) {
      auto& queue = pending_.empty() ? indirect_jumps_ : pending_;
      const Path path = queue.back();
      queue.pop_back();
      &queue == &pending_ ? follow(path) : follow_indirect_jump(path);
    }
    flow_.shares_code =
        std::ranges::any_of(parts_, [&](const auto& entry) { return is_shared(*entry.first, entry.second); });
    std::ranges::sort(flow_.exits, {}, &Instruction::address);
    std::ranges::sort(flow_.loops);
    return std::move(flow_);
  }

 private:
  struct Path {
    FileAddress address;
    StackDepth depth;
    bool may_be_dead = false;  // it comes from a call that need not return
  };

  struct Part {
    std::vector<bool> visited;
    bool is_own = false;  // not shared with another function
    bool labels_followed = false;
    bool relative_tables_stay = true;
  };

  [[nodiscard]] bool is_shared(const CodeStretch& stretch, const Part& part) const {
    return !part.is_own || std::ranges::any_of(stretch.arrivals, [&](const Branch& branch) {
      const auto holds_source = [&](FileRange range) { return range.contains(branch.source); };
      return branch.target < stretch.unit_end && std::ranges::none_of(flow_.code, holds_source);
    });
  }

  void fail(Error reason) {
    if (!flow_.why_no_exits) flow_.why_no_exits = std::move(reason);
  }

  [[nodiscard]] std::string_view name_at(FileAddress address) const {
    const symbols::CodeUnit* unit = module_.code_unit_at(address);
    return unit != nullptr ? unit->name : "";
  }

  Part& join(const CodeStretch& stretch) {
    const auto [found, is_new] = parts_.try_emplace(&stretch);
    if (!is_new) return found->second;
    found->second.visited.resize(stretch.instructions.size());
    const bool in_gap = &stretch == &home_ ? entry_ >= stretch.unit_end : stretch.unit().size() == 0;
    flow_.code.push_back(
        {&stretch == &home_ ? entry_ : stretch.range.begin, in_gap ? stretch.range.end : stretch.unit_end});
    const auto pads = module_.landing_pads();
    for (auto pad = std::ranges::lower_bound(pads, stretch.range.begin);
         pad != pads.end() && *pad < stretch.unit_end; ++pad) {
      pending_.push_back({*pad});
    }
    for (const FileAddress label : stored_labels(code_, stretch)) pending_.push_back({label});
    add_abort_handlers(stretch);
    return found->second;
  }

  // The kernel goes on behind a restartable sequence's signature, here or in a stub that jumps back here.
  void add_abort_handlers(const CodeStretch& stretch) {
    const auto follows_signature = [&](FileAddress address) {
      return (code_.marks(address - 1) & kRseq) != 0 && (code_.marks(address) & kRseq) == 0;
    };
    for (const Instruction& instruction : stretch.instructions) {
      if (instruction.address < stretch.unit_end && follows_signature(instruction.address))
        pending_.push_back({instruction.address});
    }
    for (const Branch& branch : stretch.arrivals) {
      if (follows_signature(branch.source)) pending_.push_back({branch.target});
    }
  }

  void follow(Path path) {
    const CodeStretch* stretch = code_.analysed_at(path.address);
    if (stretch == nullptr) return;
    Part& part = join(*stretch);
    size_t index = stretch->index_of(path.address);
    if (const Instruction& first = stretch->instructions[index]; first.address != path.address) {
      const bool skips_lock = path.address == first.address + 1 && stretch->bytes_of(first)[0] == kLockPrefix;
      if (!skips_lock) return fail(error("site.undecodable", {{"address", Hex{path.address.value}}}));
    }
    for (; index < stretch->instructions.size(); index++) {
      const Instruction& instruction = stretch->instructions[index];
      if (part.visited[index]) return;
      if (path.may_be_dead && (instruction.address == stretch->unit_end || instruction.kind == Kind::data))
        return;
      part.visited[index] = true;
      if (!step(*stretch, instruction, path)) return;
    }
    if (path.may_be_dead) return;
    pending_.push_back({stretch->range.end, path.depth});
    const symbols::CodeUnit* next = module_.code_unit_at(stretch->range.end);
    if (next != nullptr && next->range.begin != entry_ && is_fresh(module_.unwind_row_at(next->range.begin)))
      flow_.falls.push_back(stretch->instructions.back());
  }

  // Says whether the path goes on to the next instruction.
  bool step(const CodeStretch& stretch, const Instruction& instruction, Path& path) {
    const Hex address{instruction.address.value};
    if (instruction.kind == Kind::data) {
      fail(error("site.undecodable", {{"address", address}}));
      return false;
    }
    if (instruction.kind == Kind::ret) {
      if (!path.depth.allows_return()) fail(error("site.return_is_a_jump", {{"address", address}}));
      flow_.exits.push_back(instruction);
    } else if (instruction.kind == Kind::indirect_jump) {
      indirect_jumps_.push_back({instruction.address, path.depth});
    } else if (instruction.is_direct_jump()) {
      follow_jump(stretch, instruction, path.depth);
    } else if (instruction.kind == Kind::transaction) {
      pending_.push_back({instruction.target, path.depth});
    } else if (instruction.ends_window() && instruction.kind != Kind::system_call) {
      if (is_retpoline(stretch, instruction)) fail(error("site.return_is_a_jump", {{"address", address}}));
      path.depth = {};
    } else if (instruction.may_change_rsp) {
      if (switches_stacks(module_, stretch, instruction)) {
        fail(error("site.switches_stacks", {{"address", address}}));
      }
      path.depth.apply(stretch.bytes_of(instruction));
    }
    if (instruction.kind != Kind::nop) path.may_be_dead = instruction.ends_window() && !goes_on(instruction);
    return !instruction.is_terminator();
  }

  // In clone, an unwind entry ends right after the system call.
  [[nodiscard]] bool goes_on(const Instruction& instruction) const {
    return instruction.kind == Kind::system_call && (code_.marks(instruction.range()) & kSignalReturn) == 0;
  }

  [[nodiscard]] bool is_retpoline(const CodeStretch& stretch, const Instruction& call) const {
    if (call.kind != Kind::call || !stretch.unit().contains(call.target)) return false;
    if (call.target == stretch.range.begin || call.target == call.end()) return false;
    return replaces_return_address(stretch.bytes_of(stretch.holding(call.target)));
  }

  void follow_jump(const CodeStretch& stretch, const Instruction& jump, StackDepth depth) {
    if (jump.target == entry_ && parts_[&stretch].is_own) {
      flow_.loops.push_back(jump.address);
    } else if (jump.target != entry_ && belongs(stretch, jump.target)) {
      pending_.push_back({jump.target, depth});
    } else if (jump.kind == Kind::counted_jump) {
      fail(error("site.unusual_exit", {{"address", Hex{jump.address.value}}}));
    } else {
      flow_.exits.push_back(jump);
    }
  }

  // Whether a jump to `target` stays in this call's code, rather than starting another function.
  bool belongs(const CodeStretch& from, FileAddress target) {
    if (from.unit().contains(target) && target != from.range.begin) return true;
    if (!code_.is_code(target) || is_in_plt(target)) return false;
    const CodeStretch& stretch = *code_.decoded_at(target);
    if (parts_.contains(&stretch)) return true;
    if (is_cold_part(stretch)) {
      join(*code_.analysed_at(target)).is_own = true;
      return true;
    }
    return target != stretch.range.begin || stretch.unit().size() == 0;
  }

  [[nodiscard]] bool is_in_plt(FileAddress address) const {
    return std::ranges::any_of(module_.sections(), [&](const symbols::Section& section) {
      return section.range.contains(address) && (section.name.starts_with(".plt") || section.name == ".iplt");
    });
  }

  [[nodiscard]] bool is_cold_part(const CodeStretch& stretch) const {
    const std::string_view name = name_at(stretch.range.begin);
    if (is_cold_name(name) || !may_be_entry(module_.unwind_row_at(stretch.range.begin))) return true;
    // Only an unnamed one: hand-written functions jump into each other.
    return name.empty() && std::ranges::any_of(stretch.instructions, [&](const Instruction& instruction) {
             return instruction.is_direct_jump() && instruction.address < stretch.unit_end &&
                    instruction.target != entry_ && home_.unit().contains(instruction.target);
           });
  }

  void follow_indirect_jump(const Path& path) {
    const CodeStretch& stretch = *code_.analysed_at(path.address);
    const size_t index = stretch.index_of(path.address);
    const symbols::UnwindRow row = module_.unwind_row_at(path.address);
    const bool may_leave = path.depth.is_at_entry() || is_fresh(row) || row.base == Base::plt ||
                           (row.base == Base::unknown && !has_unwind_rows_);
    const JumpForm form = form_of_jump(stretch, index);
    Part& part = parts_[&stretch];
    if (!std::exchange(part.labels_followed, true)) follow_labels(stretch, part);

    bool is_switch = false;
    if (form.kind == JumpForm::Kind::relative_table) {
      is_switch = !stretch.opaque && part.relative_tables_stay;
    } else if (form.kind == JumpForm::Kind::absolute_table) {
      is_switch = follow_table(absolute_table(form.table), false);
    }
    if (may_leave && !is_switch) flow_.exits.push_back(stretch.instructions[index]);
    if (may_leave && is_switch && entry_in_table_) flow_.table_leads_to_entry = true;
  }

  // Any indirect jump of a stretch is taken to lead to all its labels, and through all its tables.
  void follow_labels(const CodeStretch& stretch, Part& part) {
    for (const FileAddress base : addresses_taken(code_, stretch)) {
      const std::vector<FileAddress> targets = relative_table(code_, base);
      if (!targets.empty()) part.relative_tables_stay &= follow_table(targets, true);
      follow_table(absolute_table(base), false);
    }
    for (const Instruction& instruction : stretch.instructions) {
      if (instruction.address >= stretch.unit_end) break;
      if (instruction.address == stretch.range.begin || instruction.is_filler()) continue;
      const Marks marks = code_.marks(instruction.address);
      if (stretch.opaque && !instruction.reached && (instruction.kind == Kind::data || marks != 0)) {
        fail(error("site.undecodable", {{"address", Hex{instruction.address.value}}}));
      } else if (stretch.opaque || (instruction.reached && (marks & (kEntered | kReferenced)) != 0)) {
        pending_.push_back({instruction.address});
      }
    }
  }

  // The entries up to the first that leads elsewhere, and that one.
  std::vector<FileAddress> absolute_table(FileAddress base) {
    std::vector<FileAddress> targets;
    while (targets.size() < kLongestTable) {
      const auto target = code_.pointer_at(base + targets.size() * sizeof(uint64_t));
      if (!target || !code_.is_code(*target)) break;
      targets.push_back(*target);
      const CodeStretch& stretch = *code_.decoded_at(*target);
      if (!parts_.contains(&stretch) && !is_cold_part(stretch)) break;
    }
    return targets;
  }

  // Says whether the table is one of a switch: it has entries, and none is another function.
  bool follow_table(const std::vector<FileAddress>& targets, bool end_is_known) {
    size_t own = 0;
    bool stays = true;
    for (const FileAddress target : targets) {
      const Instruction* instruction = code_.decoded_instruction(target);
      if (instruction == nullptr) continue;
      const CodeStretch& stretch = *code_.decoded_at(target);
      if (target >= stretch.unit_end && instruction->is_filler()) continue;
      if (target == entry_) {
        entry_in_table_ = true;
      } else if (parts_.contains(&stretch) || is_cold_part(stretch)) {
        pending_.push_back({target});
        own++;
      } else {
        // A label of another function with a switch is where that function's table starts.
        stays &= !end_is_known && stretch.has_indirect_jump && target != stretch.range.begin;
      }
    }
    return stays && own > 0;
  }

  InstructionMap& code_;
  const symbols::Module& module_;
  FileAddress entry_;
  const CodeStretch& home_;
  bool has_unwind_rows_ = false;
  bool entry_in_table_ = false;
  std::map<const CodeStretch*, Part> parts_;
  std::vector<Path> pending_;
  std::vector<Path> indirect_jumps_;
  FunctionFlow flow_;
};

}  // namespace

FunctionFlow follow_function(InstructionMap& code, FileAddress entry) { return Follower(code, entry).run(); }

}  // namespace weft::patch
