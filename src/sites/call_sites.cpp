#include "sites/call_sites.h"

#include <algorithm>
#include <set>

#include "patch/module_code_state.h"
#include "symbols/code_description.h"
#include "symbols/function_names.h"

namespace weft::sites {
namespace {

using symbols::CodeSite;
using SiteKind = CodeSite::Kind;

// A constructor or a destructor has variants, whose symbols differ in one digit. A lower one may call a
// higher.
bool is_outer_variant(std::string_view outer, std::string_view inner) {
  if (outer.size() != inner.size() || !outer.starts_with("_Z")) return false;
  const auto place = static_cast<size_t>(std::ranges::mismatch(outer, inner).in1 - outer.begin());
  return place < outer.size() && (outer[place - 1] == 'C' || outer[place - 1] == 'D') &&
         outer[place] >= '0' && outer[place] < inner[place] && inner[place] <= '2' &&
         outer.substr(place + 1) == inner.substr(place + 1);
}

const symbols::Symbol* symbol_of(const symbols::Module& module, const CodeSite& entry) {
  const std::span<const symbols::Symbol> all = module.state().symbols().at(entry.address);
  const auto found = std::ranges::find_if(all, [&](const symbols::Symbol& symbol) {
    return symbol.is_function() && (all.size() == 1 || symbols::source_name(symbol.name) == entry.function);
  });
  return found != all.end() ? &*found : nullptr;
}

// Directly, or through the PLT.
bool calls(CodeCache& cache, FileAddress caller, const CodeSite& callee) {
  const symbols::Module& module = cache.module();
  return std::ranges::any_of(cache.code().branch_targets_of(caller), [&](FileAddress target) {
    return target == callee.address ||
           (symbols::stub_section_at(module, target) != nullptr &&
            symbols::describe_code(module, target).functions == std::vector{callee.function + "@plt"});
  });
}

class Variants {
 public:
  Variants(CodeCache& cache, std::vector<CodeSite>& sites)
      : cache_(cache), module_(cache.module()), sites_(sites) {
    for (const CodeSite& site : sites) {
      if (site.kind == SiteKind::function_entry && !site.is_ifunc_resolver)
        entries_.emplace(site.function, &site);
    }
  }

  void run() {
    std::set<const CodeSite*> repeats;
    for (const CodeSite& site : sites_) {
      if (site.kind == SiteKind::inlined_entry && is_inside_own_variant(site)) repeats.insert(&site);
    }
    for (const auto& [name, entry] : entries_) {
      if (entries_.count(name) > 1 && passes_call_on(*entry)) repeats.insert(entry);
    }
    std::vector<CodeSite> kept = thunks_with_own_copy();
    for (CodeSite& site : sites_) {
      const auto is_here = [&](const CodeSite& thunk) { return thunk.address == site.address; };
      const bool is_thunk = site.function.find("thunk to ") != std::string::npos;
      if (!repeats.contains(&site) && !(is_thunk && std::ranges::any_of(kept, is_here)))
        kept.push_back(std::move(site));
    }
    std::ranges::stable_sort(kept, {}, &CodeSite::address);
    sites_ = std::move(kept);
  }

 private:
  bool is_inside_own_variant(const CodeSite& site) {
    const symbols::Function* function = module_.state().function_at(site.address);
    const std::optional<symbols::BlockIndex> block = symbols::block_of_scope_key(site.scope_key);
    if (function == nullptr || !block || function->function_around(*block) == symbols::kOutermostBlock)
      return false;
    const symbols::BlockIndex copy = function->function_around(*block);
    const std::string_view own = function->blocks()[copy].die.linkage_name();
    if (is_virtual_destructor(function->blocks()[copy].die) && own.ends_with("D4Ev"))
      return repeats_call_of_gcc(*function, copy, site);
    // It runs another variant, which has a site of its own, and then frees the object.
    if (symbols::is_deleting_destructor(own)) return true;
    const symbols::BlockIndex caller = function->caller_of(copy);
    const std::string_view outer = function->blocks()[caller].die.linkage_name();
    if (!is_outer_variant(outer, own)) return false;
    if (caller == symbols::kOutermostBlock) holding_variant_.insert(function->entry());
    return caller == symbols::kOutermostBlock || !symbols::is_deleting_destructor(outer);
  }

  // GCC describes all variants of a destructor by one entry, so only their nesting tells them apart.
  [[nodiscard]] bool is_run_by_deleting_variant(const symbols::Function& function,
                                                symbols::BlockIndex copy) const {
    const symbols::BlockIndex caller = function.caller_of(copy);
    if (function.blocks()[caller].die.origin() != function.blocks()[copy].die.origin()) return false;
    return caller == symbols::kOutermostBlock ? symbols::is_deleting_destructor(function.die().linkage_name())
                                              : !is_run_by_deleting_variant(function, caller);
  }

  bool repeats_call_of_gcc(const symbols::Function& function, symbols::BlockIndex copy,
                           const CodeSite& site) {
    if (is_run_by_deleting_variant(function, copy)) {
      if (function.caller_of(copy) == symbols::kOutermostBlock) holding_variant_.insert(function.entry());
      return true;
    }
    // A copy of the deleting variant that really calls the other.
    const auto [first, last] = entries_.equal_range(site.function);
    for (const FileRange range : function.blocks()[copy].die.ranges()) {
      for (const patch::Instruction& instruction : cache_.code().state().instructions_from(range.begin)) {
        if (instruction.address >= range.end) break;
        const auto is_target = [&](const auto& named) { return named.second->address == instruction.target; };
        if (instruction.is_call() && std::any_of(first, last, is_target) &&
            function.function_around(function.innermost_block_at(instruction.address)) == copy) {
          return true;
        }
      }
    }
    return false;
  }

  [[nodiscard]] bool passes_call_on(const CodeSite& entry) const {
    const symbols::Symbol* own = symbol_of(module_, entry);
    if (own == nullptr || holding_variant_.contains(entry.address)) return false;
    if (!own->is_old_version && !own->name.starts_with("_ZN")) return false;
    const auto [first, last] = entries_.equal_range(entry.function);
    return std::any_of(first, last, [&](const auto& named) {
      const CodeSite& other = *named.second;
      const symbols::Symbol* inner = &other != &entry ? symbol_of(module_, other) : nullptr;
      return inner != nullptr &&
             (own->is_old_version ? !inner->is_old_version : is_outer_variant(own->name, inner->name)) &&
             calls(cache_, entry.address, other);
    });
  }

  // GCC may copy a short method into its thunk, and does not describe that copy.
  [[nodiscard]] std::vector<CodeSite> thunks_with_own_copy() const {
    constexpr std::string_view kMark = "thunk to ";
    std::vector<CodeSite> thunks;
    for (const symbols::Symbol& symbol : module_.state().symbols().all()) {
      if (!symbol.name.starts_with("_ZT") || !symbol.is_function()) continue;
      const size_t end = symbol.name.find("_N");
      const symbols::Symbol* method =
          end != std::string_view::npos
              ? module_.state().symbols().find("_Z" + std::string(symbol.name.substr(end + 1)))
              : nullptr;
      if (method == nullptr || symbols::role_of(symbol.name) != symbols::SymbolRole::function) continue;
      const auto site = std::ranges::lower_bound(sites_, method->address, {}, &CodeSite::address);
      if (site == sites_.end() || site->address != method->address || site->kind != SiteKind::function_entry)
        continue;
      const symbols::Function* described = module_.state().function_at(symbol.address);
      const auto [first, last] = entries_.equal_range(site->function);
      if ((described != nullptr && described->blocks().size() > 1) ||
          symbols::source_name(symbol.name).find(kMark) == std::string::npos ||
          std::any_of(first, last,
                      [&](const auto& named) { return calls(cache_, symbol.address, *named.second); })) {
        continue;
      }
      thunks.push_back(*site);
      thunks.back().address = symbol.address;
    }
    return thunks;
  }

  CodeCache& cache_;
  const symbols::Module& module_;
  std::vector<CodeSite>& sites_;
  std::multimap<std::string_view, const CodeSite*> entries_;
  std::set<FileAddress> holding_variant_;
};

// A quick look at GCC's rows alone, which spares most functions with a loop the analysis of their flow.
bool starts_before_its_loops(const symbols::Module& module, FileAddress entry, FileAddress first_loop) {
  symbols::DebugInformation* debug = module.state().debug();
  const symbols::Unit* unit = debug != nullptr ? debug->unit_at(entry) : nullptr;
  const symbols::Function* function = unit != nullptr ? unit->function_at(entry) : nullptr;
  if (function == nullptr || function->ranges().size() != 1 || !unit->is_from_gcc()) return false;
  const symbols::LineRow* header = nullptr;
  std::optional<uint32_t> first_line;
  for (const symbols::LineRow& row : unit->lines().rows_in(function->ranges().front())) {
    if (!row.is_statement || row.ends_sequence || row.precedes_view_reset) continue;
    if (header == nullptr) header = &row;
    if (row.file != header->file ||
        std::pair(row.line, row.column) <= std::pair(header->line, header->column))
      continue;
    first_line = std::min(first_line.value_or(row.line), row.line);
    if (row.line == first_line && row.address >= first_loop) return false;
  }
  return true;
}

bool may_recurse_by_jump(CodeCache& cache, FileAddress entry) {
  const std::optional<FileAddress> loop = cache.code().first_loop_of(entry);
  if (!loop || (loop != entry && starts_before_its_loops(cache.module(), entry, *loop))) return false;
  const std::shared_ptr<const Holder> holder = cache.holder_at(entry);
  if (!holder || holder->code.function() == nullptr) return loop == entry;
  const FunctionCode& code = holder->code;
  const SourceFunction& own = code.sources()[code.source_of(symbols::kOutermostBlock)].function;
  return runs_in(own, {holder}).front()->may_recurse_by_jump();
}

// Without what libraries add to the names of their aliases.
std::string_view core_of(std::string_view name) {
  name.remove_prefix(std::min(name.find_first_not_of('_'), name.size()));
  if (name.ends_with("64")) name.remove_suffix(2);
  return name;
}

void find_starts_in(CodeCache& cache, const std::shared_ptr<const Holder>& holder,
                    std::span<const CodeSite> copies, std::vector<CodeSite>& starts) {
  const FunctionCode& code = holder->code;
  std::map<FunctionCode::SourceId, std::map<symbols::BlockIndex, const CodeSite*>> wanted;
  for (const CodeSite& copy : copies) {
    const symbols::BlockIndex block = *symbols::block_of_scope_key(copy.scope_key);
    wanted[code.source_of(block)][block] = &copy;
  }
  for (const auto& [source, blocks] : wanted) {
    const Runs runs = runs_in(code.sources()[source].function, {holder}).front()->of_calls();
    const size_t first = starts.size();
    for (const Run& run : runs.places) {
      const CodeSite found = cache.site_of(run);
      const auto copy =
          blocks.find(code.function()->function_around(*symbols::block_of_scope_key(found.scope_key)));
      if (copy == blocks.end()) continue;
      CodeSite& start = starts.emplace_back(*copy->second);
      start.address = found.address;
      start.view = found.view;
      start.is_fall_through_only = found.is_fall_through_only;
    }
    std::optional<Doubt> doubt = runs.doubt;
    if (starts.size() == first) {
      for (const auto& [block, copy] : blocks) starts.push_back(*copy);
      doubt = Doubt::dropped;
    }
    for (CodeSite& start : std::span(starts).subspan(doubt ? first : starts.size()))
      start.doubt = explain(*doubt, start);
  }
}

}  // namespace

void count_each_call_once(CodeCache& cache, std::vector<CodeSite>& sites) { Variants(cache, sites).run(); }

std::optional<Error> doubt_of_shared_code(const symbols::Module& module, FileAddress entry,
                                          std::string_view function) {
  const std::span<const symbols::Symbol> symbols = module.state().symbols().at(entry);
  if (symbols.size() < 2) return std::nullopt;
  std::vector<std::string> names;
  for (const symbols::Symbol& symbol : symbols) {
    if (symbol.kind == symbols::Symbol::Kind::function && !symbol.is_old_version)
      names.push_back(symbols::source_name(symbol.name));
  }
  if (names.empty()) return std::nullopt;
  const std::string core(
      core_of(std::ranges::min(names, {}, [](const std::string& name) { return core_of(name).size(); })));
  const auto is_alias = [&](std::string_view name) {
    return core_of(name) == core || (name.starts_with('_') && name.find(core) != std::string_view::npos);
  };
  std::erase_if(names, [&](const std::string& name) {
    return name == function || (is_alias(name) && is_alias(function));
  });
  if (names.empty()) return std::nullopt;
  return error("count.shared_code", {{"function", function}, {"other", names.front()}});
}

void judge_real_entries(CodeCache& cache, std::vector<CodeSite>& sites) {
  for (CodeSite& site : sites) {
    if (site.kind != SiteKind::function_entry || site.is_ifunc_resolver) continue;
    site.doubt = doubt_of_shared_code(cache.module(), site.address, site.function);
    if (!site.doubt && may_recurse_by_jump(cache, site.address)) site.doubt = explain(Doubt::recursion, site);
  }
}

void find_starts_of_inlined_copies(CodeCache& cache, std::vector<CodeSite>& sites) {
  std::map<FileAddress, std::vector<CodeSite>> copies_by_holder;
  std::vector<CodeSite> starts;
  for (CodeSite& site : sites) {
    const bool is_inlined = site.kind == SiteKind::inlined_entry;
    (is_inlined ? copies_by_holder[cache.module().state().function_at(site.address)->entry()] : starts)
        .push_back(std::move(site));
  }
  for (const auto& [entry, copies] : copies_by_holder)
    find_starts_in(cache, cache.holder_at(copies.front().address), copies, starts);
  std::ranges::stable_sort(starts, {}, &CodeSite::address);
  sites = std::move(starts);
}

}  // namespace weft::sites
