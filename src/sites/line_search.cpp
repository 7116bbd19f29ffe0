#include "sites/line_search.h"

#include <algorithm>
#include <set>

#include "sites/call_sites.h"
#include "sites/function_variants.h"
#include "symbols/function_names.h"

namespace weft::sites {
namespace {

using symbols::CodeSite;
using symbols::Statement;

void add_holder(Holders& holders, std::shared_ptr<const Holder> holder) {
  if (holder && (holders.empty() || holders.back() != holder)) holders.push_back(std::move(holder));
}

void sort_holders(Holders& holders) {
  std::ranges::sort(holders, {}, [](const auto& holder) { return holder->code.address_of(0); });
  holders.erase(std::ranges::unique(holders).begin(), holders.end());
}

// A line that only calls an inlined function has no row of its own, but its neighbours are in its function.
std::span<const Statement> statements_near(std::span<const Statement> of_file, uint32_t line) {
  auto [first, last] = std::ranges::equal_range(of_file, line, {}, &Statement::line);
  if (first != last) return {first, last};
  if (first != of_file.begin())
    first = std::ranges::lower_bound(of_file, first[-1].line(), {}, &Statement::line);
  if (last != of_file.end()) last = std::ranges::upper_bound(of_file, last->line(), {}, &Statement::line);
  return {first, last};
}

}  // namespace

Result<const std::vector<Statement>*> LineSearch::statements_of(std::string_view file_tail) {
  auto known = files_.find(file_tail);
  if (known == files_.end())
    known =
        files_.emplace(file_tail, WEFT_TRY(symbols::statements_of_file(cache_.module(), file_tail))).first;
  return &known->second;
}

// The copies that have lost the line matter too, so all that have any line of the function are taken.
LineSearch::Analysed LineSearch::analyse(const SourceFunction& function, Holders holders,
                                         std::span<const Statement> of_file) {
  uint32_t last_line = function.line;
  for (const std::shared_ptr<const Holder>& holder : holders) {
    const std::optional<FunctionCode::SourceId> source = holder->code.find(function);
    for (const FunctionCode::Row& row : holder->code.rows()) {
      if (row.source == source) last_line = std::max(last_line, row.row->line);
    }
  }
  auto statement = std::ranges::lower_bound(of_file, function.line, {}, &Statement::line);
  for (; function.line != 0 && statement != of_file.end() && statement->line() <= last_line; ++statement)
    add_holder(holders, cache_.holder_at(statement->row->address));
  sort_holders(holders);
  std::vector<std::unique_ptr<SourceRuns>> runs = runs_in(function, holders);
  return {std::move(holders), std::move(runs), last_line};
}

std::vector<CodeSite> LineSearch::sites_of(const Runs& runs, std::string_view path, uint32_t line) const {
  std::vector<CodeSite> sites;
  for (const Run& run : runs.places) {
    CodeSite site = cache_.site_of(run);
    const symbols::Function* function = run.code->function();
    if (runs.are_calls && function != nullptr) {
      const symbols::BlockIndex copy =
          function->function_around(*symbols::block_of_scope_key(site.scope_key));
      const bool is_real = copy == symbols::kOutermostBlock;
      if (is_real ? run.code->is_part() : !function->is_call(copy)) continue;
      site.kind = is_real ? CodeSite::Kind::function_entry : CodeSite::Kind::inlined_entry;
    }
    site.file = path;
    site.line = line;
    const std::optional<Index> entry = run.code->graph().entry();
    const FileAddress start = run.code->address_of(entry.value_or(0));
    site.doubt = runs.doubt ? explain(*runs.doubt, site)
                            : doubt_of_shared_code(cache_.module(), start,
                                                   cache_.module().state().real_function_name(start));
    sites.push_back(std::move(site));
  }
  std::ranges::stable_sort(sites, {}, &CodeSite::address);
  if (runs.are_calls) count_each_call_once(cache_, sites);
  for (CodeSite& site : sites) site.kind = CodeSite::Kind::instruction;
  return sites;
}

std::vector<CodeSite> LineSearch::find(std::span<const Statement> of_file, uint32_t line) {
  Holders holders;
  std::set<SourceFunction> functions;
  for (const Statement& statement : statements_near(of_file, line)) {
    const std::shared_ptr<const Holder> holder = cache_.holder_at(statement.row->address);
    const std::optional<Index> index =
        holder ? holder->code.graph().index_at(statement.row->address) : std::nullopt;
    if (!index || (statement.line() != line && holder->markers)) continue;
    add_holder(holders, holder);
    for (const FunctionCode::Row& row : holder->code.rows_at(*index)) {
      const SourceFunction& function = holder->code.sources()[row.source].function;
      if (row.row == statement.row && function.line <= line) functions.insert(function);
    }
  }
  sort_holders(holders);

  std::map<SourceFunction, Analysed> current;
  std::vector<CodeSite> sites;
  for (const SourceFunction& function : functions) {
    auto known = recent_.extract(function);
    const auto is_known = [&](const auto& holder) {
      return std::ranges::count(known.mapped().holders, holder) != 0;
    };
    const bool is_whole = known && std::ranges::all_of(holders, is_known);
    const Analysed& analysed = current[function] =
        is_whole ? std::move(known.mapped()) : analyse(function, holders, of_file);
    for (const std::unique_ptr<SourceRuns>& runs : analysed.runs)
      std::ranges::move(sites_of(runs->of_line(line), function.path, line), std::back_inserter(sites));
  }
  if (!current.empty()) {
    std::erase_if(recent_,
                  [&](const auto& it) { return line < it.first.line || line > it.second.last_line; });
    recent_.merge(current);
  }
  std::ranges::stable_sort(sites, {}, &CodeSite::address);
  return sites;
}

}  // namespace weft::sites
