#include <fmt/format.h>
#include <unistd.h>

#include "features/profile/commands.h"
#include "features/profile/events.h"
#include "outputs/escape.h"
#include "outputs/json_writer.h"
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
  outputs::JsonWriter json;
  json.open_line("perf_event").member("name", listed.event.name).member("kind", kind_of_event(attributes));
  json.member("available", listed.is_available)
      .member("perf_type", attributes.type)
      .key("config")
      .hex(attributes.config);
  json.key("config1").hex(attributes.config1);
  json.member("user", !attributes.exclude_user).member("kernel", !attributes.exclude_kernel);
  json.member("description", listed.description).close_object();
  return json.take();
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
