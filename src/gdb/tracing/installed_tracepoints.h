// The tracepoints of one run in their engine: their programs, their switches and their variables.
#pragma once

#include <deque>

#include "base/clock.h"
#include "gdb/trace_engine.h"
#include "gdb/tracing/definitions.h"

namespace weft::gdb {

uint64_t microseconds_since_1970();

class InstalledTracepoints {
 public:
  struct Location {
    TracepointDefinition* definition = nullptr;
    uint32_t first_schema = 0;
    uint32_t pass_counter = 0;
    std::vector<agent::FramePart> parts;
  };

  // `earlier` helps to tell how fast the time-stamp counter runs.
  InstalledTracepoints(TraceEngine& engine, TraceDefinitions& definitions, ClockSample earlier)
      : engine_(engine), definitions_(definitions), earlier_(earlier) {}

  [[nodiscard]] bool has_new() const { return locations_.size() < definitions_.tracepoints.size(); }
  // Puts in the definitions that are not in yet, or none of them. They wait for set_switches().
  Result<void> install_new();
  // Turns on those that are enabled, or turns off all.
  void set_switches(bool is_running);

  [[nodiscard]] const std::deque<Location>& locations() const { return locations_; }
  // Null if no location has it.
  [[nodiscard]] const Location* owner_of(uint32_t schema) const {
    return schema < owners_.size() ? owners_[schema] : nullptr;
  }
  // Nothing if no tracepoint uses it.
  [[nodiscard]] std::optional<uint64_t> variable(uint16_t number) const;

 private:
  Result<TraceSite> compile(Location& location, agent::TracepointSettings& settings);
  Result<void> provide_variables(const agent::Bytecode& code, agent::TracepointSettings& settings);
  Result<uint32_t> take_variable(uint64_t initial);
  [[nodiscard]] agent::Timestamp calibrate(uint16_t number) const;

  TraceEngine& engine_;
  TraceDefinitions& definitions_;
  ClockSample earlier_;
  std::deque<Location> locations_;
  std::vector<const Location*> owners_{nullptr};
  agent::TracepointSettings settings_;
  std::vector<uint64_t> initial_values_;  // of the IR variables that follow the switches
  size_t variables_set_ = 0;
};

}  // namespace weft::gdb
