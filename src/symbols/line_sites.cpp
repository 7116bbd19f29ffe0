#include "symbols/line_sites.h"

#include <algorithm>
#include <tuple>

namespace weft::symbols {

// Empty if the compiler wrote no views: then its rows and its blocks agree.
const std::vector<LineSites::Instance>& LineSites::instances_in(const Function& function) {
  const auto [known, is_new] = instances_.try_emplace(&function);
  std::vector<Instance>& instances = known->second;
  if (!is_new) return instances;
  for (BlockIndex block = 0; block < function.blocks().size(); block++) {
    if (!function.blocks()[block].is_function) continue;
    const Die& die = function.blocks()[block].die;
    const auto entry = block == kOutermostBlock ? InlinedEntry{function.entry()} : function.entry_of(block);
    if (!entry) continue;
    const bool is_closure = die.name().starts_with("operator()") || die.flag(DW_AT_artificial);
    instances.push_back({block, module_.debug()->declared_at(die), *entry, is_closure});
  }
  if (std::ranges::none_of(instances,
                           [](const Instance& instance) { return instance.entry.view.has_value(); })) {
    instances.clear();
  }
  return instances;
}

BlockIndex LineSites::block_of(const Function& function, std::string_view file_name, const LineRow& row) {
  // For each function that holds the address, its innermost block.
  std::unordered_map<BlockIndex, BlockIndex> around;
  const BlockIndex innermost = function.innermost_block_at(row.address);
  for (BlockIndex block = innermost; around.emplace(function.function_around(block), block).second;) {
    block = function.blocks()[function.function_around(block)].parent;
  }

  // The line's function is the last one declared before it. Of its copies, the one entered last is meant.
  BlockIndex best = innermost;
  std::tuple<uint32_t, bool, bool, bool, uint64_t, uint32_t> best_rank{};
  for (const Instance& instance : instances_in(function)) {
    if (instance.declared.line > row.line || instance.declared.base_name() != file_name) continue;
    const auto holder = around.find(instance.block);
    const bool holds = holder != around.end();
    const bool starts_here = instance.entry.address == row.address;
    const uint32_t view = instance.entry.view.value_or(0);
    if (starts_here && view > row.view) continue;
    if (instance.is_closure && !holds) continue;
    // Of copies that are entered only further on, the nearest ranks highest.
    const bool is_ahead = instance.entry.address > row.address;
    const uint64_t closeness = is_ahead ? ~instance.entry.address.value : instance.entry.address.value;
    const std::tuple rank(instance.declared.line, starts_here, holds, !is_ahead, closeness, view);
    if (rank < best_rank) continue;
    best_rank = rank;
    best = holds ? holder->second : instance.block;
  }
  return best;
}

CodeSite LineSites::site_of(const LineTable& table, const LineRow& row) {
  CodeSite site{.address = row.address, .file = table.path(row.file), .line = row.line, .view = row.view};
  const Function* function = module_.function_at(row.address);
  BlockIndex owner = kOutermostBlock;
  if (function != nullptr) {
    const BlockIndex block = block_of(*function, table.base_name(row.file), row);
    site.scope_key = scope_key_of(block);
    owner = function->function_around(block);
  }
  site.function = function != nullptr ? name_of(*function, owner) : module_.real_function_name(row.address);
  return site;
}

std::string LineSites::name_of(const Function& function, BlockIndex copy) const {
  return copy == kOutermostBlock ? module_.real_function_name(function.entry())
                                 : module_.debug()->function_name(function.blocks()[copy].die);
}

}  // namespace weft::symbols
