#include <fmt/format.h>

#include <algorithm>

#include "commands/feature.h"
#include "commands/messages.h"
#include "commands/text_flags.h"
#include "features/diff/change_lines.h"
#include "outputs/escape.h"
#include "outputs/line_output.h"
#include "outputs/spelling.h"

namespace weft::diff {
namespace {

constexpr size_t kMostChangesInText = 15;

struct DiffFlags {
  std::string before;
  std::string after;
  bool json = false;
  cli::TextFlags text;
};

// Of namesakes, the first goes with the first. A table that one file lacks is an empty one there.
std::vector<std::pair<const NamedTable*, const NamedTable*>> pairs_of(Recorded& before, Recorded& after) {
  const auto pad = [](Recorded& one, const Recorded& other) {
    for (const NamedTable& it : other.tables) {
      if (std::ranges::count(one.tables, it.name, &NamedTable::name) != 0 || it.name != it.table.name)
        continue;
      one.tables.push_back({it.name, it.title, {.name = it.name, .columns = it.table.columns}, it.measures});
    }
  };
  pad(before, after);
  pad(after, before);
  std::vector<const NamedTable*> left;
  left.reserve(before.tables.size());
  for (const NamedTable& it : before.tables) left.push_back(&it);
  std::vector<std::pair<const NamedTable*, const NamedTable*>> pairs;
  for (const NamedTable& it : after.tables) {
    const auto same = std::ranges::find(left, it.name, &NamedTable::name);
    if (same == left.end()) continue;
    pairs.emplace_back(*same, &it);
    left.erase(same);
  }
  return pairs;
}

Result<int> run_diff(const DiffFlags& flags) {
  const size_t most = WEFT_TRY(flags.text.settings()).most_rows.value_or(kMostChangesInText);
  Recorded before = WEFT_TRY(read_recorded(flags.before));
  Recorded after = WEFT_TRY(read_recorded(flags.after));
  if (before.kind != after.kind) {
    return error("diff.different_kinds", {{"before", flags.before},
                                          {"after", flags.after},
                                          {"kind_before", before.kind},
                                          {"kind_after", after.kind}});
  }
  const auto pairs = pairs_of(before, after);
  if (pairs.empty())
    return error("diff.nothing_in_common", {{"before", flags.before}, {"after", flags.after}});
  outputs::LineOutput output(STDOUT_FILENO);
  std::string text;
  for (const auto& [earlier, later] : pairs) {
    const std::vector<Change> changes = changes_between(*earlier, *later);
    flags.json ? append_change_json(output.buffer(), changes) : append_change_text(text, changes, most);
  }
  if (!flags.json) {
    output.buffer() =
        fmt::format("{}: {} before, {} after\n{}", outputs::escape_for_terminal(after.kind),
                    outputs::duration_text(before.duration_ns), outputs::duration_text(after.duration_ns),
                    text.empty() ? "no change\n" : text);
  }
  output.flush();
  WEFT_TRY(output.status());
  for (const auto& [path, recorded] : {std::pair(flags.before, &before), {flags.after, &after}}) {
    if (!recorded->is_whole)
      cli::show(error("diff.incomplete", {{"path", path}}), flags.json, outputs::Severity::notice);
  }
  return 0;
}

}  // namespace
}  // namespace weft::diff

namespace weft::features {

cli::Feature diff() {
  const auto flags = std::make_shared<weft::diff::DiffFlags>();
  cli::Command command{"diff",
                       "Compare two trace files of one kind, with the largest changes first",
                       {{"BEFORE", &flags->before, "", "The earlier file", {}, true},
                        {"AFTER", &flags->after, "", "The later file", {}, true},
                        {"--json", &flags->json, "", "Print JSON Lines, with every measure"},
                        {"--top", &flags->text.top, "N", "Show this many rows of each table in text"}},
                       [flags] { return weft::diff::run_diff(*flags); }};
  command.examples = R"(For example:
  weft profile -p 4242 --duration 10s -o today.weft
  weft diff yesterday.weft today.weft)";
  return {{command}};
}

}  // namespace weft::features
