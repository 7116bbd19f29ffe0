#include "features/calls/call_profiler.h"

#include <algorithm>

#include "features/calls/kernel_calls.h"
#include "features/calls/user_calls.h"

namespace weft::calls {
namespace {

Result<lang::Location> parse_function_pattern(const std::string& text) {
  lang::Location location = WEFT_TRY(lang::parse_location(text));
  const bool names_functions =
      location.kind == lang::Location::Kind::function || location.kind == lang::Location::Kind::kernel;
  // That can only be MODULE+0xADDRESS.
  if (location.offset > uint64_t{0} && location.kind == lang::Location::Kind::function) {
    location.name = location.whole_name();
    location.offset.reset();
  }
  if (!names_functions || location.at_return || location.offset)
    return error("calls.bad_pattern", {{"pattern", text}});
  return location;
}

Result<std::vector<lang::Location>> parse_function_patterns(const std::vector<std::string>& texts) {
  std::vector<lang::Location> locations;
  locations.reserve(texts.size());
  for (const std::string& text : texts) locations.push_back(WEFT_TRY(parse_function_pattern(text)));
  return locations;
}

}  // namespace

Result<void> add_call_profiler(recording::Options& recording, const CallOptions& options) {
  std::vector<lang::Location> only = WEFT_TRY(parse_function_patterns(options.only));
  if (only.empty()) only.push_back({.text = "*", .name = "*", .in_executable = true});
  calls::Request request{.skipped = WEFT_TRY(parse_function_patterns(options.skipped)),
                         .timeline = options.timeline};
  if (recording.event_limit && !options.timeline) return error("calls.limit_needs_timeline");
  for (lang::Location& location : only) {
    if (recording.all_processes && !location.is_in_kernel()) return error("calls.all_needs_kernel");
    recording.probes.push_back(lang::built_in_probe(std::move(location), {.events = options.timeline}));
    request.patterns.push_back(recording.probes.back().location);
  }

  if (!std::ranges::all_of(request.patterns, &lang::Location::is_in_kernel))
    recording.instrument =
        calls::make_user_instrument(request, recording.command.empty() || recording.follow);
  if (std::ranges::any_of(request.patterns, &lang::Location::is_in_kernel))
    recording.sources.push_back(calls::kernel_source(request, options.kprobes_only));
  return {};
}

}  // namespace weft::calls
