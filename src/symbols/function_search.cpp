// From a function's name to its sites, and from an address to its functions.
#include <algorithm>
#include <tuple>
#include <unordered_set>

#include "base/names.h"
#include "symbols/function_names.h"
#include "symbols/module_state.h"

namespace weft::symbols {
namespace {

void set_position(CodeSite& site, const SourcePosition& position) {
  site.file = position.path();
  site.line = position.line;
}

// Such as glibc's fortified `memcpy`: it only passes the call on to the library's function.
bool is_header_wrapper(const Die& function) {
  return function.flag(DW_AT_artificial) && function.flag(DW_AT_external) &&
         !function.linkage_name().starts_with("_Z") && !function.attribute(DW_AT_object_pointer);
}

class FunctionSearch {
 public:
  FunctionSearch(Module::State& module, std::string_view pattern, bool literal)
      : module_(module), text_(pattern), pattern_(pattern, literal), debug_(module.debug()) {}

  std::vector<CodeSite> run() {
    add_symbols();
    if (debug_ != nullptr) add_from_debug_information();
    if (sites_.empty() && !pattern_.has_wildcards()) add_label();
    if (sites_.empty()) add_version();
    const auto key = [](const CodeSite& site) {
      return std::tie(site.address, site.function, site.scope_key);
    };
    std::ranges::stable_sort(sites_, {}, key);
    const auto repeats = std::ranges::unique(sites_, {}, key);
    sites_.erase(repeats.begin(), repeats.end());
    return std::move(sites_);
  }

 private:
  [[nodiscard]] bool is_entered_once_a_call(const Symbol& symbol) const {
    // Older programs run the older versions. That of an IFUNC is code that other functions may choose too.
    const Symbol* current = symbol.is_old_version ? module_.symbols().find(symbol.name) : &symbol;
    if (current != &symbol && current->kind == Symbol::Kind::ifunc) return false;
    const SymbolRole role = role_of(symbol.name);
    if (role == SymbolRole::split_part) return symbol.name == text_;
    return role != SymbolRole::cold_part;
  }

  [[nodiscard]] bool is_mangled_name(std::string_view symbol) const {
    if (!pattern_.has_wildcards())
      return symbol == text_ || without_compiler_suffix(symbol) == text_ || pattern_.is_signature_of(symbol);
    return (text_.starts_with("_Z") || text_.starts_with("_R")) && wildcard_matches(text_, symbol);
  }

  void add_symbols() {
    for (const Symbol& symbol : module_.symbols().all()) {
      if (!symbol.is_function() || !pattern_.may_match(symbol.name)) continue;
      if (entries_.contains(symbol.address.value) || !is_entered_once_a_call(symbol)) continue;
      std::string name = source_name(symbol.name);
      if (pattern_.matches(name) || is_mangled_name(symbol.name)) {
        add_entry(symbol.address, std::move(name), symbol.kind == Symbol::Kind::ifunc);
      }
    }
  }

  void add_entry(FileAddress address, std::string name, bool is_resolver) {
    entries_.insert(address.value);
    CodeSite site{.kind = CodeSite::Kind::function_entry,
                  .address = address,
                  .function = std::move(name),
                  .is_ifunc_resolver = is_resolver};
    const Function* function = debug_ != nullptr && !is_resolver ? debug_->function_at(address) : nullptr;
    if (function != nullptr) set_position(site, debug_->declared_at(function->die()));
    // GCC gives a static function no mangled name, so only this leads to its inlined copies.
    if (function != nullptr && pattern_.has_signature())
      wanted_names_[function->die().origin().id()] = site.function;
    sites_.push_back(std::move(site));
  }

  // Assembly labels and `.cold` parts are found only by their exact names.
  void add_label() {
    const Symbol* symbol = module_.symbols().find(text_);
    if (symbol == nullptr || !module_.file().is_code(symbol->address)) return;
    if (symbol->kind != Symbol::Kind::label && !symbol->is_function()) return;
    sites_.push_back({.kind = symbol->is_local ? CodeSite::Kind::instruction : CodeSite::Kind::function_entry,
                      .address = symbol->address,
                      .function = std::string(text_)});
  }

  // NAME@VERSION, or with two @ as nm prints the default one.
  void add_version() {
    const size_t at = text_.find('@');
    if (at == std::string_view::npos) return;
    const auto symbol =
        find_versioned_symbol(module_.file(), text_.substr(0, at), text_.substr(text_.rfind('@') + 1));
    if (symbol) add_entry(symbol->address, std::string(text_), symbol->kind == Symbol::Kind::ifunc);
  }

  // Empty unless the function is wanted.
  const std::string& wanted_name(const Die& copy) {
    const Die origin = copy.has_own(DW_AT_abstract_origin) ? copy.reference(DW_AT_abstract_origin) : copy;
    const auto [known, is_new] = wanted_names_.try_emplace(origin.id());
    if (!is_new) return known->second;
    const std::string_view symbol = origin.linkage_name();
    if (!pattern_.may_match(origin.name()) && !pattern_.may_match(symbol)) return known->second;
    // Clang's helper for each `co_await` demangles to the coroutine's name.
    if (symbol.find(".__await_suspend_wrapper") != std::string_view::npos) return known->second;
    std::string name = debug_->function_name(origin);
    if (pattern_.matches(name) || is_mangled_name(symbol)) known->second = std::move(name);
    return known->second;
  }

  void add_from_debug_information() {
    for (const Unit* unit : debug_->units()) {
      for (const Function& function : unit->functions()) {
        add_unless_symbols_decided(function);
        for (BlockIndex block = 1; block < function.blocks().size(); block++) {
          if (function.blocks()[block].is_function) add_inlined_copy(function, block);
        }
      }
    }
  }

  // For a function whose symbol is gone, or has another name than the source.
  void add_unless_symbols_decided(const Function& function) {
    if (entries_.contains(function.entry().value)) return;
    const std::string& name = wanted_name(function.die());
    if (name.empty()) return;
    for (const Symbol& symbol : module_.symbols().at(function.entry())) {
      if (symbol.kind == Symbol::Kind::ifunc || !is_entered_once_a_call(symbol)) return;
    }
    // An IFUNC stands for the copy that was chosen, not for a fallback that the source names the same.
    const Symbol* exported = module_.symbols().find(name);
    if (exported == nullptr || exported->kind != Symbol::Kind::ifunc)
      add_entry(function.entry(), name, false);
  }

  void add_inlined_copy(const Function& function, BlockIndex block) {
    const Die& die = function.blocks()[block].die;
    const std::string& name = wanted_name(die);
    if (name.empty() || is_header_wrapper(die) || !function.is_call(block)) return;
    const auto entry = function.entry_of(block);
    // Several units describe a function that the linker kept once.
    if (!entry || debug_->function_at(entry->address) != &function) return;
    CodeSite site{.kind = CodeSite::Kind::inlined_entry,
                  .address = entry->address,
                  .function = name,
                  .scope_key = scope_key_of(block),
                  .view = entry->view};
    set_position(site, debug_->declared_at(die));
    sites_.push_back(std::move(site));
  }

  Module::State& module_;
  std::string_view text_;
  NamePattern pattern_;
  DebugInformation* debug_;
  std::vector<CodeSite> sites_;
  std::unordered_set<uint64_t> entries_;
  std::unordered_map<const void*, std::string> wanted_names_;
};

}  // namespace

std::vector<CodeSite> Module::find_functions(std::string_view pattern, bool literal) const {
  return FunctionSearch(*state_, pattern, literal).run();
}

std::vector<std::string> Module::functions_at(FileAddress address) const {
  const Function* function = state_->function_at(address);
  std::vector<std::string> names;
  if (function != nullptr) {
    BlockIndex block = function->function_around(function->innermost_block_at(address));
    for (; block != kOutermostBlock; block = function->caller_of(block)) {
      if (function->continues_its_caller(block)) continue;
      names.push_back(state_->debug()->function_name(function->blocks()[block].die));
    }
  }
  std::string outermost = state_->real_function_name(address);
  if (!outermost.empty()) names.push_back(std::move(outermost));
  return names;
}

Result<CodeSite> Module::site_at(FileAddress address) const {
  if (!state_->file().is_code(address)) {
    return error("probe.address_not_in_code", {{"address", Hex{address.value}}, {"module", path()}});
  }
  const bool is_entry = state_->function_entry_of(address) == address;
  CodeSite site{.kind = is_entry ? CodeSite::Kind::function_entry : CodeSite::Kind::instruction,
                .address = address,
                .function = state_->real_function_name(address)};
  const Unit* unit = state_->debug() != nullptr ? state_->debug()->unit_at(address) : nullptr;
  if (unit == nullptr) return site;
  if (const LineRow* row = unit->lines().row_at(address))
    set_position(site, {&unit->lines(), row->file, row->line});
  const Function* function = unit->function_at(address);
  if (function != nullptr && is_entry) set_position(site, state_->debug()->declared_at(function->die()));
  return site;
}

std::vector<std::string> Module::nearest_function_names(std::string_view name) const {
  NearestNames nearest(name);
  const size_t count = name_components(name).size();
  // Compared with as many scopes as were typed.
  const auto consider = [&](const std::string& candidate) {
    const std::vector<std::string_view> parts = name_components(candidate);
    const std::string_view first = parts[parts.size() - std::min(count, parts.size())];
    nearest.consider(
        std::string_view(candidate).substr(static_cast<size_t>(first.data() - candidate.data())));
  };
  for (const Symbol& symbol : state_->symbols().all()) {
    if (symbol.is_function()) consider(source_name(symbol.name));
  }
  if (state_->debug() == nullptr) return nearest.names();
  std::unordered_set<const void*> seen;
  for (const Unit* unit : state_->debug()->units()) {
    for (const Function& function : unit->functions()) {
      for (const Block& block : function.blocks()) {
        const Die origin = block.is_function ? block.die.reference(DW_AT_abstract_origin) : Die();
        if (origin && seen.insert(origin.id()).second) consider(state_->debug()->function_name(origin));
      }
    }
  }
  return nearest.names();
}

}  // namespace weft::symbols
