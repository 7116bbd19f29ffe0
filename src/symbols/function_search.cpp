// From a function's name to its sites.
#include "symbols/function_names.h"
#include "symbols/module_state.h"

namespace weft::symbols {

std::vector<CodeSite> Module::find_functions(std::string_view pattern, bool literal) const {
  const NamePattern wanted(pattern, literal);
  std::vector<CodeSite> sites;
  for (const Symbol& symbol : state_->symbols().all()) {
    if (!symbol.is_function() || role_of(symbol.name) >= SymbolRole::split_part) continue;
    if (!wanted.may_match(symbol.name) || !wanted.matches(source_name(symbol.name))) continue;
    if (!sites.empty() && sites.back().address == symbol.address) continue;
    sites.push_back({.kind = CodeSite::Kind::function_entry,
                     .address = symbol.address,
                     .function = source_name(symbol.name),
                     .is_ifunc_resolver = symbol.kind == Symbol::Kind::ifunc});
  }
  return sites;
}

}  // namespace weft::symbols
