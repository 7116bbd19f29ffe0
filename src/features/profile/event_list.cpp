#include <fmt/format.h>
#include <unistd.h>

#include "features/profile/commands.h"
#include "features/profile/events.h"
#include "outputs/escape.h"
#include "outputs/line_output.h"

namespace weft::cli {
namespace {

using profiling::ListedEvent;

std::string_view kind_of_event(const perf_event_attr& attributes) {
  constexpr std::array<std::string_view, 4> kKinds = {"hardware", "software", "tracepoint", "cache"};
  return attributes.type < kKinds.size() ? kKinds[attributes.type] : "processor";
}

std::string event_as_json(const ListedEvent& listed) {
  const perf_event_attr& attributes = listed.event.attributes;
  return fmt::format(
      R"({{"type":"perf_event","name":{},"kind":"{}","available":{},"perf_type":{},"config":"{:#x}",)"
      R"("config1":"{:#x}","user":{},"kernel":{},"description":{}}})",
      outputs::json_string(listed.event.name), kind_of_event(attributes), listed.is_available,
      attributes.type, attributes.config, attributes.config1, !attributes.exclude_user,
      !attributes.exclude_kernel, outputs::json_string(listed.description));
}

std::string event_as_text(const ListedEvent& listed) {
  return fmt::format("{:4}  {:9}  {:26}  {}", listed.is_available ? "yes" : "no",
                     kind_of_event(listed.event.attributes), outputs::escape_for_terminal(listed.event.name),
                     listed.description);
}

}  // namespace

Result<void> print_perf_events(const std::string& pattern, bool json) {
  const std::vector<ListedEvent> events = WEFT_TRY(profiling::list_events(pattern));
  outputs::LineOutput output(STDOUT_FILENO);
  if (!json) output.buffer() += "HERE  KIND       EVENT\n";
  for (const ListedEvent& listed : events) {
    const std::string line = json ? event_as_json(listed) : event_as_text(listed);
    output.buffer() += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  output.flush();
  return output.status();
}

}  // namespace weft::cli
