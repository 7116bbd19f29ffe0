#include "sites/call_sites.h"

#include <algorithm>
#include <map>

#include "symbols/function_names.h"

namespace weft::sites {
namespace {

using symbols::CodeSite;
using SiteKind = CodeSite::Kind;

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
