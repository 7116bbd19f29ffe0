#include "gdb/tracing/installed_tracepoints.h"

#include <chrono>
#include <thread>

#include "layout/shared_header.h"

namespace weft::gdb {
namespace {

constexpr uint32_t kFirstSwitch = layout::kFirstUserVariable;
constexpr uint32_t kSwitchCount = kMaxTracepointLocations / 64;
constexpr uint32_t kFirstStateVariable = kFirstSwitch + kSwitchCount;
constexpr uint32_t kMaxStateVariables = layout::kVariableCount - kFirstStateVariable;

// The clocks are read within some 50 ns of each other, so this gives a few parts in a million.
constexpr uint64_t kTimestampCalibrationNs = 20'000'000;

}  // namespace

uint64_t microseconds_since_1970() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return static_cast<uint64_t>(std::chrono::duration_cast<std::chrono::microseconds>(now).count());
}

Result<void> InstalledTracepoints::install_new() {
  agent::TracepointSettings settings = settings_;
  settings.in_kernel = engine_.is_kernel();
  settings.first_switch = kFirstSwitch;
  settings.switch_count = kSwitchCount;
  initial_values_.resize(variables_set_);
  std::vector<Location> added;
  std::vector<TraceSite> sites;
  for (size_t index = locations_.size(); index < definitions_.tracepoints.size(); index++) {
    settings.own_switch = static_cast<uint32_t>(index);
    settings.probe = settings.own_switch + 1;
    added.push_back({&definitions_.tracepoints[index], settings.first_schema});
    sites.push_back(WEFT_TRY(compile(added.back(), settings)));
    settings.first_schema += static_cast<uint32_t>(added.back().parts.size());
  }
  WEFT_TRY(engine_.install(sites));

  settings_ = std::move(settings);
  for (Location& location : added) {
    const Location& kept = locations_.emplace_back(std::move(location));
    owners_.insert(owners_.end(), kept.parts.size(), &kept);
  }
  for (; variables_set_ < initial_values_.size(); variables_set_++)
    engine_.set_variable(kFirstStateVariable + static_cast<uint32_t>(variables_set_),
                         initial_values_[variables_set_]);
  return {};
}

Result<TraceSite> InstalledTracepoints::compile(Location& location, agent::TracepointSettings& settings) {
  const agent::Tracepoint& tracepoint = location.definition->tracepoint;
  if (tracepoint.pass_count != 0) settings.pass_counter = location.pass_counter = WEFT_TRY(take_variable(0));
  if (tracepoint.condition) WEFT_TRY(provide_variables(*tracepoint.condition, settings));
  for (const agent::TracepointAction& action : tracepoint.actions)
    if (const auto* code = std::get_if<agent::Bytecode>(&action))
      WEFT_TRY(provide_variables(*code, settings));
  agent::CompiledTracepoint compiled = WEFT_TRY(agent::compile(tracepoint, settings));
  location.parts = std::move(compiled.parts);
  return TraceSite{tracepoint.address, std::make_shared<const ir::Program>(std::move(compiled.program))};
}

// GDB does not send the variables that were made after the run began. They start from 0.
Result<void> InstalledTracepoints::provide_variables(const agent::Bytecode& code,
                                                     agent::TracepointSettings& settings) {
  for (const agent::Step& step : code) {
    const auto number = static_cast<uint16_t>(step.operand);
    if (!step.names_variable() || settings.variables.contains(number)) continue;
    const auto defined = definitions_.variables.find(number);
    const StateVariable variable =
        defined != definitions_.variables.end() ? defined->second : StateVariable();
    if (!variable.is_timestamp) {
      const uint32_t index = WEFT_TRY(take_variable(variable.initial));
      settings.variables[number] = index;
    } else if (!settings.timestamp) {
      settings.timestamp = calibrate(number);
    }
  }
  return {};
}

Result<uint32_t> InstalledTracepoints::take_variable(uint64_t initial) {
  if (initial_values_.size() == kMaxStateVariables)
    return error("gdb.too_many_state_variables", {{"limit", kMaxStateVariables}});
  initial_values_.push_back(initial);
  return kFirstStateVariable + static_cast<uint32_t>(initial_values_.size() - 1);
}

agent::Timestamp InstalledTracepoints::calibrate(uint16_t number) const {
  if (engine_.is_kernel()) return {number, monotonic_ns(), microseconds_since_1970(), 1000};
  const uint64_t elapsed = std::min(monotonic_ns() - earlier_.nanoseconds, kTimestampCalibrationNs);
  std::this_thread::sleep_for(std::chrono::nanoseconds(kTimestampCalibrationNs - elapsed));
  const ClockSample now = sample_clocks();
  return {number, now.ticks, microseconds_since_1970(),
          1000 * static_cast<double>(now.ticks - earlier_.ticks) /
              static_cast<double>(now.nanoseconds - earlier_.nanoseconds)};
}

void InstalledTracepoints::set_switches(bool is_running) {
  std::array<uint64_t, kSwitchCount> words{};
  for (size_t index = 0; index < locations_.size() && is_running; index++)
    if (locations_[index].definition->is_enabled) words[index / 64] |= uint64_t{1} << index % 64;
  for (uint32_t index = 0; index < kSwitchCount; index++)
    engine_.set_variable(kFirstSwitch + index, words[index]);
}

std::optional<uint64_t> InstalledTracepoints::variable(uint16_t number) const {
  const auto found = settings_.variables.find(number);
  if (found == settings_.variables.end()) return std::nullopt;
  return engine_.variable(found->second);
}

}  // namespace weft::gdb
