#include "symbols/dwarf/function.h"

#include <unordered_map>

#include "symbols/sorted.h"

namespace weft::symbols {
namespace {

class FunctionReader {
 public:
  std::vector<Function> read(const Die& unit) {
    visit_children(unit, nullptr, kOutermostBlock, 0);
    return std::move(functions_);
  }

 private:
  // `blocks` is null outside the code of a function.
  void visit_children(const Die& die, std::vector<Block>* blocks, BlockIndex parent, unsigned depth) {
    if (depth > kDeepestNesting) return;
    for (const Die& child : die.children()) {
      const int tag = child.tag();
      if (tag == DW_TAG_subprogram) {
        visit_function(child, depth + 1);
      } else if (blocks != nullptr && (tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine)) {
        blocks->push_back({child, parent, tag == DW_TAG_inlined_subroutine});
        visit_children(child, blocks, static_cast<BlockIndex>(blocks->size() - 1), depth + 1);
      } else if (tag == DW_TAG_namespace || tag == DW_TAG_lexical_block || tag == DW_TAG_module ||
                 child.is_aggregate()) {
        visit_children(child, nullptr, kOutermostBlock, depth + 1);
      }
    }
  }

  void visit_function(const Die& die, unsigned depth) {
    if (die.is_declaration()) return;
    std::vector<FileRange> ranges = die.ranges();
    std::erase_if(ranges, [](FileRange range) { return range.size() == 0; });
    std::vector<Block> blocks = {{die, kOutermostBlock, true}};
    visit_children(die, ranges.empty() ? nullptr : &blocks, kOutermostBlock, depth);
    blocks.shrink_to_fit();
    if (!ranges.empty()) functions_.emplace_back(die, std::move(ranges), std::move(blocks));
  }

  std::vector<Function> functions_;
};

void add_declarations(const Die& block, std::vector<Die>& declarations, unsigned depth) {
  for (const Die& child : block.children()) {
    const int tag = child.tag();
    const bool is_block = tag == DW_TAG_lexical_block;
    // The abstract origin's blocks have no code either, but their copies stand for them.
    const bool has_no_code = is_block && child.has_own(DW_AT_abstract_origin) &&
                             !child.has_own(DW_AT_low_pc) && !child.has_own(DW_AT_ranges);
    if (tag == DW_TAG_GNU_formal_parameter_pack || has_no_code) {
      if (depth < kDeepestNesting) add_declarations(child, declarations, depth + 1);
    } else if (!is_block && tag != DW_TAG_inlined_subroutine && tag != DW_TAG_call_site &&
               tag != DW_TAG_GNU_call_site) {
      declarations.push_back(child);
    }
  }
}

}  // namespace

std::vector<Function> read_functions(const Die& unit) { return FunctionReader().read(unit); }

std::vector<Die> declarations_in(const Die& block) {
  std::vector<Die> own;
  add_declarations(block, own, 0);
  if (block.origin() == block) return own;

  std::vector<Die> merged;
  add_declarations(block.origin(), merged, 0);
  std::unordered_map<const void*, size_t> places;
  for (size_t index = 0; index < merged.size(); index++) places.emplace(merged[index].id(), index);
  for (const Die& copy : own) {
    const auto place = places.find(copy.origin().id());
    if (place == places.end()) {
      merged.push_back(copy);
    } else if (merged[place->second].id() == place->first || copy.has_own(DW_AT_location)) {
      merged[place->second] = copy;
    }
  }
  // Only some variants of a constructor take these.
  std::erase_if(merged, [&](const Die& die) {
    return places.contains(die.id()) && (die.name() == "__in_chrg" || die.name() == "__vtt_parm");
  });
  return merged;
}

Function::Stretches Function::divide_into_stretches() const {
  std::vector<std::pair<FileRange, BlockIndex>> covered;
  Stretches stretches;
  for (BlockIndex block = 1; block < blocks_.size(); block++) {
    for (const FileRange range : blocks_[block].die.ranges()) {
      covered.emplace_back(range, block);
      stretches.starts.insert(stretches.starts.end(), {range.begin, range.end});
    }
  }
  sort_and_deduplicate(stretches.starts);
  stretches.innermost.resize(stretches.starts.size(), kOutermostBlock);
  for (const auto& [range, block] : covered) {
    auto index = static_cast<size_t>(std::ranges::lower_bound(stretches.starts, range.begin) -
                                     stretches.starts.begin());
    for (; stretches.starts[index] < range.end; index++) stretches.innermost[index] = block;
  }
  return stretches;
}

BlockIndex Function::innermost_block_at(FileAddress address) const {
  const Stretches& stretches = stretches_.get([&] { return divide_into_stretches(); });
  const auto count =
      static_cast<size_t>(std::ranges::upper_bound(stretches.starts, address) - stretches.starts.begin());
  return count == 0 ? kOutermostBlock : stretches.innermost[count - 1];
}

BlockIndex Function::function_around(BlockIndex block) const {
  while (!blocks_[block].is_function) block = blocks_[block].parent;
  return block;
}

std::optional<InlinedEntry> Function::entry_of(BlockIndex copy) const {
  const Die& die = blocks_[copy].die;
  auto stated = die.own_attribute(DW_AT_entry_pc);
  Dwarf_Addr address = 0;
  if (stated && dwarf_formaddr(&*stated, &address) == 0) {
    const auto view = die.has_own(DW_AT_GNU_entry_view) ? die.number(DW_AT_GNU_entry_view) : std::nullopt;
    return InlinedEntry{FileAddress(address), view};
  }
  const std::vector<FileRange> ranges = die.ranges();
  if (ranges.empty()) return std::nullopt;
  return InlinedEntry{ranges.front().begin + (stated ? die.number(DW_AT_entry_pc).value_or(0) : 0)};
}

// GCC moves a coroutine's body to a function of the same name, which takes the coroutine's frame.
bool Function::is_call(BlockIndex copy) const {
  const Die first = *blocks_[copy].die.origin().children();
  return !continues_its_caller(copy) &&
         !(first.name() == "frame_ptr" && blocks_[copy].die.flag(DW_AT_artificial));
}

bool Function::continues_its_caller(BlockIndex copy) const {
  const Die& die = blocks_[copy].die;
  if (die.origin() != blocks_[caller_of(copy)].die.origin()) return false;
  // The call that GCC makes up has the position of the function itself, or none.
  const uint64_t line = die.number(DW_AT_call_line).value_or(0);
  return line == 0 || (line == die.number(DW_AT_decl_line) &&
                       die.number(DW_AT_call_column) == die.number(DW_AT_decl_column));
}

}  // namespace weft::symbols
