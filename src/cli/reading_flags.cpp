#include "cli/reading_flags.h"

#include <fmt/format.h>

#include <filesystem>
#include <sstream>

#include "base/activity.h"
#include "commands/messages.h"
#include "commands/quantities.h"
#include "error/catalogue.h"

namespace weft::cli {
namespace {

Result<uint64_t> parse_moment(std::string_view flag, const std::string& text) {
  // A duration is never zero, but a moment can be.
  if (text.starts_with('0') && text.find_first_of("123456789") == std::string::npos) return uint64_t{0};
  return parse_duration(flag, text);
}

Result<analysis::EventFilter> filter_of(const ReadingFlags& flags) {
  analysis::EventFilter filter{.probes = flags.probes};
  if (flags.from) filter.from_ns = WEFT_TRY(parse_moment("--from", *flags.from));
  if (flags.to) filter.to_ns = WEFT_TRY(parse_moment("--to", *flags.to));
  if (filter.from_ns > filter.to_ns)
    return error("usage.empty_range", {{"from", *flags.from}, {"to", *flags.to}});
  for (std::string list : flags.threads) {
    std::ranges::replace(list, ',', ' ');
    std::istringstream numbers(list);
    for (int32_t tid = 0; numbers >> tid;) filter.threads.insert(tid);
    if (!numbers.eof() || filter.threads.empty()) return error("usage.bad_thread", {{"value", list}});
  }
  std::vector<std::string> options;
  if (flags.from) options.push_back("--from " + *flags.from);
  if (flags.to) options.push_back("--to " + *flags.to);
  for (const std::string& list : flags.threads) options.push_back("--tid " + list);
  for (const std::string& probe : flags.probes) options.push_back("--probe " + probe);
  filter.options = fmt::to_string(fmt::join(options, " "));
  return filter;
}

}  // namespace

void add_reading_flags(Command& command, ReadingFlags& flags) {
  command.flags.insert(command.flags.begin(), {"FILE", &flags.path, "", "A file written with -o", {}, true});
  const std::vector<Flag> filters = {
      {"--from", &flags.from, "TIME", "Only events from this long after the start, such as 1.5s"},
      {"--to", &flags.to, "TIME", "Only events up to this long after the start"},
      {"--tid,--thread", &flags.threads, "TIDS", "Only events of these threads"},
      {"--probe", &flags.probes, "NAME",
       "Only events of this probe (its id or location), function or kernel event"}};
  command.flags.insert(command.flags.end(), filters.begin(), filters.end());
}

Result<trace::Replayer> replayer_for(const ReadingFlags& flags, Printing printing) {
  const analysis::EventFilter filter = WEFT_TRY(filter_of(flags));
  // A file may be replayed several times.
  const auto notify = [printing, json = flags.json,
                       shown = std::make_shared<std::set<std::string>>()](const Error& notice) {
    if (printing == Printing::nothing && shown->insert(message_of(notice)).second)
      show(notice, json, outputs::Severity::notice);
  };
  return trace::Replayer([filter, notify, path = flags.path](trace::Sink& sink) {
    std::error_code has_no_size;
    const uint64_t size = std::filesystem::file_size(path, has_no_size);
    Activity reading("reading");
    const std::unique_ptr<trace::Sink> filtered = analysis::make_event_filter(filter, sink, notify);
    return trace::replay_trace_file(
        path, filter.is_empty() ? sink : *filtered, upgrade_totals,
        [&](uint64_t offset) { reading.set_share(offset, has_no_size ? 0 : size); });
  });
}

}  // namespace weft::cli
