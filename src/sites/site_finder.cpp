#include "sites/site_finder.h"

#include <algorithm>

#include "base/names.h"
#include "patch/module_code_state.h"
#include "sites/call_sites.h"
#include "sites/function_variants.h"
#include "sites/line_search.h"
#include "sites/unnamed_functions.h"
#include "symbols/function_names.h"

namespace weft::sites {
namespace {

// Between two lines with rows, where lines that only call inlined functions are looked for.
constexpr uint32_t kLongestGap = 256;

}  // namespace

SiteFinder::SiteFinder(std::shared_ptr<patch::ModuleCode> code)
    : cache_(std::make_unique<CodeCache>(std::move(code))), lines_(std::make_unique<LineSearch>(*cache_)) {}

SiteFinder::SiteFinder(SiteFinder&& other) noexcept = default;
SiteFinder::~SiteFinder() = default;

Result<std::vector<symbols::CodeSite>> SiteFinder::find_line(std::string_view file_tail, uint32_t line) {
  const std::vector<symbols::Statement>& statements = *WEFT_TRY(lines_->statements_of(file_tail));
  std::vector<symbols::CodeSite> sites = lines_->find(statements, line);
  if (sites.empty()) return symbols::no_code_at_line(statements, file_tail, line);
  return sites;
}

Result<std::vector<symbols::CodeSite>> SiteFinder::find_all_lines(std::string_view file_tail) {
  const std::vector<symbols::Statement>& statements = *WEFT_TRY(lines_->statements_of(file_tail));
  std::vector<symbols::CodeSite> sites;
  uint32_t done = 0;
  for (const symbols::Statement& statement : statements) {
    for (done = std::max(done, statement.line() - std::min(statement.line(), kLongestGap));
         done < statement.line();)
      std::ranges::move(lines_->find(statements, ++done), std::back_inserter(sites));
  }
  std::ranges::stable_sort(sites, {}, &symbols::CodeSite::file);
  return sites;
}

std::vector<symbols::CodeSite> SiteFinder::find_functions(std::string_view pattern, bool literal,
                                                          Inlined inlined) {
  std::vector<symbols::CodeSite> sites = cache_->module().find_functions(pattern, literal);
  if (sites.empty()) return sites;
  count_each_call_once(*cache_, sites);
  judge_real_entries(*cache_, sites);
  if (inlined == Inlined::counted) find_starts_of_inlined_copies(*cache_, sites);
  return sites;
}

Result<std::vector<symbols::CodeSite>> SiteFinder::find_by_address(std::string_view name, bool literal) {
  std::vector<symbols::CodeSite> sites;
  if (const std::optional<FileAddress> address = address_in_name(cache_->module(), name)) {
    sites.push_back(WEFT_TRY(function_starting_at(cache_->code(), *address)));
  } else if (!literal && (name == "*" || (has_wildcard(name) && name.find('+') != std::string_view::npos))) {
    sites = find_unnamed_functions(cache_->code(), name);
  }
  judge_real_entries(*cache_, sites);
  return sites;
}

std::optional<Error> doubt_of_shared_copy(patch::ModuleCode& code, const symbols::CodeSite& resolver,
                                          FileAddress copy) {
  for (const symbols::Symbol& other : code.state().module->state().symbols().all()) {
    if (other.kind != symbols::Symbol::Kind::ifunc || other.address == resolver.address ||
        other.name == resolver.function)
      continue;
    if (std::ranges::count(code.ifunc_candidates(other.address), copy) != 0)
      return error("count.shared_code", {{"function", resolver.function}, {"other", other.name}});
  }
  return std::nullopt;
}

std::optional<Error> doubt_of_tail_call(patch::ModuleCode& code, const symbols::CodeSite& entry,
                                        std::span<const std::string> callers) {
  if (callers.empty() || entry.kind != symbols::CodeSite::Kind::function_entry) return std::nullopt;
  for (const patch::Instruction& branch : code.state().map().direct_branches_to(entry.address)) {
    const std::vector<std::string> names =
        branch.is_call() ? std::vector<std::string>() : code.state().module->functions_at(branch.address);
    const auto is_named = [&](const std::string& caller) {
      return symbols::NamePattern(caller, true).matches(names.front());
    };
    if (!names.empty() && std::ranges::any_of(callers, is_named))
      return error("count.caller_has_left", {{"function", entry.function}, {"caller", names.front()}});
  }
  return std::nullopt;
}

}  // namespace weft::sites
