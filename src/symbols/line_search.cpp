#include "symbols/line_search.h"

#include <algorithm>
#include <filesystem>
#include <map>

#include "base/names.h"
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

std::vector<std::string> nearest_lines(std::span<const Statement> statements, uint32_t wanted) {
  std::vector<uint32_t> lines;
  lines.reserve(statements.size());
  for (const Statement& statement : statements) lines.push_back(statement.row->line);
  sort_and_deduplicate(lines);
  std::erase(lines, wanted);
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
    return error("probe.no_debug_information",
                 {{"module", module.path()}, {"file", file_tail}, {"package", module.package()}});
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

Result<std::vector<Statement>> statements_of_file(const Module& module, std::string_view file_tail) {
  std::vector<Statement> statements;
  for (const Mention& mention : WEFT_TRY(require_mentions(module, file_tail))) {
    if (!mention.has_code) continue;
    for (const LineRow& row : mention.table->rows()) {
      if (!row.is_statement || row.line == 0 || row.file >= mention.is_wanted.size() ||
          !mention.is_wanted[row.file])
        continue;
      // A statement after a function's last instruction is never reached.
      if (!row.precedes_view_reset || module.state().function_entry_of(row.address) != row.address)
        statements.push_back({mention.table, &row});
    }
  }
  std::ranges::stable_sort(statements, {},
                           [](const Statement& it) { return std::pair(it.line(), it.row->address); });
  return statements;
}

Error no_code_at_line(std::span<const Statement> statements, std::string_view file_tail, uint32_t line) {
  return error("probe.no_code_at_line",
               {{"file", file_tail}, {"line", line}, {"nearest", nearest_lines(statements, line)}});
}

}  // namespace weft::symbols
