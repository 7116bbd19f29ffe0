// From a source file and a line to sites.
#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "base/names.h"
#include "symbols/line_sites.h"
#include "symbols/sorted.h"

namespace weft::symbols {
namespace {

constexpr ptrdiff_t kNearestLinesEachWay = 2;

class FileTail {
 public:
  explicit FileTail(std::string_view typed) : tail_(std::filesystem::path(typed).lexically_normal()) {
    while (tail_.starts_with("../")) tail_.erase(0, 3);
    base_name_ = tail_.substr(tail_.rfind('/') + 1);
  }

  [[nodiscard]] const std::string& base_name() const { return base_name_; }

  [[nodiscard]] bool matches(const LineTable& table, size_t file) const {
    if (base_name_.empty() || table.base_name(file) != base_name_) return false;
    return table.path(file) == tail_ || table.path(file).ends_with("/" + tail_);
  }

 private:
  std::string tail_;
  std::string base_name_;
};

// A line table that names the file, perhaps under several numbers.
struct Mention {
  const LineTable* table = nullptr;
  std::vector<bool> is_wanted;
  bool has_code = false;
};

std::vector<Mention> mentions_of(DebugInformation* debug, const FileTail& tail) {
  std::vector<Mention> mentions;
  if (debug == nullptr) return mentions;
  for (const Unit* unit : debug->units()) {
    const LineTable& table = unit->lines();
    std::vector<bool> is_wanted(table.file_count());
    for (size_t file = 0; file < table.file_count(); file++) is_wanted[file] = tail.matches(table, file);
    if (std::find(is_wanted.begin(), is_wanted.end(), true) == is_wanted.end()) continue;
    mentions.push_back({&table, std::move(is_wanted), !unit->ranges().empty()});
  }
  return mentions;
}

struct Statement {
  const LineTable* table;
  const LineRow* row;
};

// Of all lines if `line` is not given. By address.
std::vector<Statement> statements_in(Module::State& module, const std::vector<Mention>& mentions,
                                     std::optional<uint32_t> line) {
  std::vector<Statement> statements;
  for (const Mention& mention : mentions) {
    if (!mention.has_code) continue;
    for (const LineRow& row : mention.table->rows()) {
      if (!row.is_statement || row.line == 0 || row.line != line.value_or(row.line)) continue;
      if (row.file >= mention.is_wanted.size() || !mention.is_wanted[row.file]) continue;
      // A statement after a function's last instruction is never reached.
      const auto entry = module.function_entry_of(row.address);
      if (entry && !(row.precedes_view_reset && entry == row.address))
        statements.push_back({mention.table, &row});
    }
  }
  std::ranges::stable_sort(statements, {}, [](const Statement& statement) { return statement.row->address; });
  return statements;
}

// GDB breaks once in each function, inlined copy, or block that declares something.
std::pair<FileAddress, BlockIndex> group_of(Module::State& module, FileAddress address) {
  const Function* function = module.function_at(address);
  if (function == nullptr) return {*module.function_entry_of(address), kOutermostBlock};
  BlockIndex block = function->innermost_block_at(address);
  while (!function->blocks()[block].is_function && declarations_in(function->blocks()[block].die).empty()) {
    block = function->blocks()[block].parent;
  }
  return {function->entry(), block};
}

// The copy of a function that the site's line is part of.
std::pair<FileAddress, BlockIndex> owner_of(Module::State& module, const CodeSite& site) {
  const Function* function = module.function_at(site.address);
  if (function == nullptr) return group_of(module, site.address);
  return {function->entry(), function->function_around(*block_of_scope_key(site.scope_key))};
}

// GDB's sites, and one more for each copy of a function in which GDB overlooks the line altogether.
std::vector<CodeSite> choose_sites(Module::State& module, std::vector<Statement> statements) {
  std::stable_partition(statements.begin(), statements.end(),
                        [](const Statement& statement) { return !statement.row->continues_line; });
  LineSites line_sites(module);
  using LineInBlock = std::pair<uint32_t, std::pair<FileAddress, BlockIndex>>;
  std::set<LineInBlock> groups;
  std::set<LineInBlock> owners;
  std::vector<CodeSite> sites;
  for (const auto& [table, row] : statements) {
    if (!groups.emplace(row->line, group_of(module, row->address)).second) continue;
    CodeSite site = line_sites.site_of(*table, *row);
    const bool is_first = owners.emplace(row->line, owner_of(module, site)).second;
    if (is_first || !row->continues_line) sites.push_back(std::move(site));
  }
  std::ranges::stable_sort(sites, {}, &CodeSite::address);
  return sites;
}

std::vector<std::string> nearest_lines(const std::vector<Statement>& statements, uint32_t wanted) {
  std::vector<uint32_t> lines;
  lines.reserve(statements.size());
  for (const Statement& statement : statements) lines.push_back(statement.row->line);
  sort_and_deduplicate(lines);
  const ptrdiff_t before = std::ranges::lower_bound(lines, wanted) - lines.begin();
  const ptrdiff_t end = std::min(before + kNearestLinesEachWay, std::ssize(lines));
  std::vector<std::string> texts;
  for (ptrdiff_t index = std::max<ptrdiff_t>(before - kNearestLinesEachWay, 0); index < end; index++) {
    texts.push_back(std::to_string(lines[static_cast<size_t>(index)]));
  }
  return texts;
}

std::vector<std::string> nearest_files(DebugInformation& debug, const FileTail& tail) {
  std::map<std::string_view, SourcePosition> files;
  for (const Unit* unit : debug.units()) {
    const LineTable& table = unit->lines();
    for (size_t file = 0; file < table.file_count(); file++)
      files.insert({table.base_name(file), {&table, file}});
  }
  // Only the directory is wrong.
  if (const auto same = files.find(tail.base_name()); same != files.end()) return {same->second.path()};
  NearestNames nearest(tail.base_name());
  for (const auto& [name, position] : files) nearest.consider(name);
  return nearest.names();
}

Result<std::vector<Mention>> require_mentions(const Module& module, std::string_view file_tail) {
  DebugInformation* debug = module.state().debug();
  if (debug == nullptr)
    return error("probe.no_debug_information", {{"module", module.path()}, {"file", file_tail}});
  const FileTail tail(file_tail);
  std::vector<Mention> mentions = mentions_of(debug, tail);
  if (!mentions.empty()) return mentions;
  return error("probe.no_such_file",
               {{"file", file_tail}, {"module", module.path()}, {"nearest", nearest_files(*debug, tail)}});
}

}  // namespace

bool Module::has_source_file(std::string_view file_tail) const {
  return !mentions_of(state_->debug(), FileTail(file_tail)).empty();
}

Result<std::vector<CodeSite>> Module::find_line(std::string_view file_tail, uint32_t line) const {
  const std::vector<Mention> mentions = WEFT_TRY(require_mentions(*this, file_tail));
  std::vector<CodeSite> sites = choose_sites(*state_, statements_in(*state_, mentions, line));
  if (!sites.empty()) return sites;
  return error("probe.no_code_at_line",
               {{"file", file_tail},
                {"line", line},
                {"nearest", nearest_lines(statements_in(*state_, mentions, {}), line)}});
}

Result<std::vector<CodeSite>> Module::find_all_lines(std::string_view file_tail) const {
  const std::vector<Mention> mentions = WEFT_TRY(require_mentions(*this, file_tail));
  std::vector<CodeSite> sites = choose_sites(*state_, statements_in(*state_, mentions, {}));
  std::ranges::stable_sort(sites, {}, [](const CodeSite& site) { return std::tie(site.file, site.line); });
  return sites;
}

}  // namespace weft::symbols
