#include "sites/function_variants.h"

#include <algorithm>
#include <map>
#include <set>

#include "patch/module_code_state.h"
#include "symbols/code_description.h"
#include "symbols/function_names.h"

namespace weft::sites {
namespace {

using symbols::CodeSite;
using SiteKind = CodeSite::Kind;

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
    kept.reserve(kept.size() + sites_.size());
    std::set<FileAddress> renamed_thunks;
    for (const CodeSite& thunk : kept) renamed_thunks.insert(thunk.address);
    for (CodeSite& site : sites_) {
      if (!repeats.contains(&site) &&
          !(renamed_thunks.contains(site.address) && symbols::is_thunk(site.function)))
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
    if (is_virtual_destructor(function->blocks()[copy].die) && symbols::is_unified_destructor(own))
      return repeats_call_of_gcc(*function, copy, site);
    // It runs another variant, which has a site of its own, and then frees the object.
    if (symbols::is_deleting_destructor(own)) return true;
    const symbols::BlockIndex caller = function->caller_of(copy);
    const std::string_view outer = function->blocks()[caller].die.linkage_name();
    if (!symbols::is_outer_variant(outer, own)) return false;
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
             (own->is_old_version ? !inner->is_old_version
                                  : symbols::is_outer_variant(own->name, inner->name)) &&
             calls(cache_, entry.address, other);
    });
  }

  // GCC may copy a short method into its thunk, and does not describe that copy.
  [[nodiscard]] std::vector<CodeSite> thunks_with_own_copy() const {
    std::vector<CodeSite> thunks;
    const auto is_member = [](const auto& named) { return named.first.find("::") != std::string_view::npos; };
    if (std::ranges::none_of(entries_, is_member)) return thunks;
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
          !symbols::is_thunk(symbols::source_name(symbol.name)) ||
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

}  // namespace

void count_each_call_once(CodeCache& cache, std::vector<CodeSite>& sites) { Variants(cache, sites).run(); }

}  // namespace weft::sites
