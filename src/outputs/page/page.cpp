#include "outputs/page/page.h"

#include <fmt/format.h>

#include "error/catalogue.h"
#include "outputs/page/flame_tree.h"
#include "outputs/page/page_tables.h"
#include "outputs/page/timeline_summary.h"
#include "outputs/slow_call_lines.h"
#include "outputs/table_text.h"

extern "C" const char weft_embedded_page_begin[], weft_embedded_page_end[];

namespace weft::outputs {
namespace {

constexpr std::string_view kDataPlace = "WEFT_DATA";
constexpr size_t kLongestReport = 512 << 10;

class PageSources final : public trace::Sink {
 public:
  explicit PageSources(ViewMaker make_view) : totals(make_view, {true, true, true}, Format::text) {}

  Result<void> accept(const trace::Item& item) override {
    totals.take(item);
    return timeline.reader().accept(item);
  }
  Result<void> finish() override { return timeline.reader().finish(); }

  Totals totals;
  std::vector<std::string> deaths;
  TimelineSummary timeline{
      [this](const analysis::Occurrence& it, uint64_t elapsed_ns) { note(it, elapsed_ns); }};

 private:
  void note(const analysis::Occurrence& it, uint64_t elapsed_ns) {
    constexpr size_t kMostDeaths = 20;
    totals.view().note(it, elapsed_ns);
    if (it.schema.kind != trace::SchemaKind::mark || it.schema.name != "death" ||
        deaths.size() == kMostDeaths)
      return;
    std::string& text =
        deaths.emplace_back(fmt::format("Process {} died after {:.6f} s, in thread {}", it.event.pid,
                                        static_cast<double>(elapsed_ns) / 1e9, it.event.tid));
    for (const trace::Field& field : it.schema.fields) {
      const analysis::FieldValue value(field, it.event.record);
      if (field.name.starts_with('$') && !takes_lines(value)) continue;  // a register
      if (!takes_lines(value)) text += ", " + field.name + " = ";
      append_text_value(text, value, {it.symbols, it.event.space});
    }
  }
};

std::string shortened(const std::string& lines) {
  if (lines.size() <= kLongestReport) return lines;
  return lines.substr(0, lines.rfind('\n', kLongestReport) + 1) + "... weft report shows the rest\n";
}

void write_summary(JsonWriter& json, PageSources& sources, const Results& results,
                   const trace::Replay& replay) {
  const analysis::ActivityReader& reader = sources.timeline.reader();
  const trace::Run& run = reader.run();
  size_t sites = 0;
  size_t skipped = 0;
  for (const ProbeOutcome& probe : results.probes) {
    sites += probe.totals.sites.size();
    skipped += probe.totals.skipped.size();
  }
  std::vector<std::string> warnings = std::move(sources.deaths);
  if (replay.damage) warnings.push_back(message_of(*replay.damage));
  for (const auto& table : results.tables) {
    if (!table->warning.empty()) warnings.push_back(table->warning);
  }
  json.open_object();
  json.member("subcommand", run.subcommand).member("command", fmt::to_string(fmt::join(run.command, " ")));
  json.member("pid", run.pid)
      .member("machine", run.machine)
      .member("start_unix_ms", run.start_unix_ns / 1'000'000);
  json.member("filter", run.filter).member("sites", sites).member("skipped", skipped);
  json.member("lost", results.summary != nullptr ? std::optional(reader.lost()) : std::nullopt)
      .member("warnings", warnings);
  json.key("notices").list(results.summary != nullptr ? results.summary->notices : std::vector<Error>(),
                           [&](const Error& notice) { json.value(message_of(notice)); });
  json.member("closing", shortened(closing_text(results)))
      .member("report", shortened(results_text(results, {})));
  json.close_object();
}

// In JSON, a `<` can only be inside a string. Without any, nothing ends the script that holds the data.
std::string fill_page(std::string_view data) {
  const std::string_view page(&weft_embedded_page_begin[0], &weft_embedded_page_end[0]);
  const size_t place = page.find(kDataPlace);
  std::string html(page.substr(0, place));
  for (const char character : data) character == '<' ? html += "\\u003c" : html += character;
  return html += page.substr(place + kDataPlace.size());
}

}  // namespace

Result<Page> make_page(const trace::Replayer& filtered, const trace::Replayer& whole, ViewMaker make_view) {
  PageSources sources(make_view);
  const trace::Replay replay = WEFT_TRY(filtered(sources));
  const analysis::ActivityReader& reader = sources.timeline.reader();
  std::vector<analysis::SlowCall> slow_calls = sources.timeline.slow_calls().take();
  WEFT_TRY(analysis::split_slow_calls(slow_calls, whole));
  const Results results = sources.totals.results(reader.summary() ? &*reader.summary() : nullptr);

  JsonWriter json;
  json.open_object();
  write_summary(json.key("summary"), sources, results, replay);
  write_page_tables(json, results);
  json.key("slow_calls").objects(slow_calls, [&](const analysis::SlowCall& call) {
    write_slow_call(json.member("end", call.end_ns - reader.run().start.nanoseconds), call);
  });
  sources.timeline.write(json.key("timeline"));
  write_flame_tree(json.key("flame"),
                   analysis::profile_of(results.all_tables(), analysis::Callers::estimated));
  json.close_object();
  return Page{fill_page(json.take()), replay};
}

}  // namespace weft::outputs
