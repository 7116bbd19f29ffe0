#include <fmt/format.h>
#include <unistd.h>

#include "cli/list.h"
#include "export/escape.h"
#include "export/line_output.h"
#include "recipes/profile/events.h"

namespace weft::cli {
namespace {

using recipes::profiling::ListedEvent;

std::string_view kind_of_event(const perf_event_attr& attributes) {
  constexpr std::array<std::string_view, 4> kKinds = {"hardware", "software", "tracepoint", "cache"};
  return attributes.type < kKinds.size() ? kKinds[attributes.type] : "processor";
}

std::string event_as_json(const ListedEvent& listed) {
  const perf_event_attr& attributes = listed.event.attributes;
  return fmt::format(
      R"({{"type":"perf_event","name":{},"kind":"{}","available":{},"perf_type":{},"config":"{:#x}",)"
      R"("config1":"{:#x}","user":{},"kernel":{},"description":{}}})",
      exporting::json_string(listed.event.name), kind_of_event(attributes), listed.is_available,
      attributes.type, attributes.config, attributes.config1, !attributes.exclude_user,
      !attributes.exclude_kernel, exporting::json_string(listed.description));
}

std::string event_as_text(const ListedEvent& listed) {
  return fmt::format("{:4}  {:9}  {:26}  {}", listed.is_available ? "yes" : "no",
                     kind_of_event(listed.event.attributes),
                     exporting::escape_for_terminal(listed.event.name), listed.description);
}

}  // namespace

Result<void> run_event_list(const ListOptions& options) {
  const std::vector<ListedEvent> events = WEFT_TRY(recipes::profiling::list_events(options.pattern));
  exporting::LineOutput output(STDOUT_FILENO);
  if (!options.json) output.buffer() += "HERE  KIND       EVENT\n";
  for (const ListedEvent& listed : events) {
    const std::string line = options.json ? event_as_json(listed) : event_as_text(listed);
    output.buffer() += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  output.flush();
  return output.status();
}

}  // namespace weft::cli
