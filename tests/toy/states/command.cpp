// A whole feature, as a test and as an example: `weft states` looks again and again at what each thread does.
#include <fmt/format.h>

#include <filesystem>
#include <fstream>

#include "commands/feature.h"
#include "commands/recording_flags.h"
#include "recording/recording.h"

namespace weft::states {
namespace {

using enum trace::ColumnType;
using trace::Role;

class StateSource final : public kernel::Source {
 public:
  explicit StateSource(int32_t pid) : pid_(pid) {}

  Result<Progress> poll(kernel::SourceOutput& /*output*/) override {
    const uint64_t before_ns = std::exchange(now_ns_, monotonic_ns());
    std::error_code ended;
    for (const auto& task : std::filesystem::directory_iterator(fmt::format("/proc/{}/task", pid_), ended)) {
      int32_t tid = 0;
      std::string name;
      std::string state;
      if (!(std::ifstream(task.path() / "stat") >> tid >> name >> state)) continue;
      auto& [looks, time_ns] = seen_[{tid, name.substr(1, name.size() - 2), state}];
      looks++;
      time_ns += now_ns_ - before_ns;
    }
    return Progress{UINT64_MAX};
  }

  void stop() override {}
  void reset() override { seen_.clear(); }

  Result<void> add_totals(kernel::SourceOutput& /*output*/, kernel::SourceTotals& totals) override {
    const auto stacks = std::make_shared<trace::Stacks>();
    // A column has its name in JSON, its type and role, its title in text, its metric and help, and its
    // measure.
    trace::Table table{
        "state",
        "Thread states",
        {{"frames", stack, Role::key, "STATE"},
         {"tid", thread, Role::key, "THREAD", "tid"},
         {"looks", count, Role::sum, "LOOKS", "weft_looks_total", "Looks at a thread.", "looks"},
         {"time_ns", duration, Role::sum, "TIME", "weft_state_seconds_total", "Time in a state.", "time"}},
        {},
        stacks};
    for (const auto& [key, sums] : seen_) {
      const auto& [tid, name, state] = key;
      const trace::StackId frames =
          stacks->intern({{stacks->add({.functions = {state}}), stacks->add({.functions = {name}})}});
      table.rows.push_back({{frames, tid, sums.first, sums.second}});
    }
    add_table(totals.tables, std::move(table));
    return {};
  }

 private:
  int32_t pid_;
  uint64_t now_ns_ = monotonic_ns();
  std::map<std::tuple<int32_t, std::string, std::string>, std::pair<uint64_t, uint64_t>> seen_;
};

Result<int> run(const cli::RecordingFlags& flags) {
  recording::Options options = WEFT_TRY(cli::recording_options("states", flags));
  options.sources = {[](const kernel::SourceContext& context) -> Result<std::unique_ptr<kernel::Source>> {
    return std::make_unique<StateSource>(context.pids.at(0));
  }};
  return recording::record(options);
}

}  // namespace
}  // namespace weft::states

namespace weft::features {

cli::Feature states() {
  const auto flags = std::make_shared<cli::RecordingFlags>();
  cli::Command command{"states", "Show what each thread does", {}, [flags] { return states::run(*flags); }};
  add_recording_flags(command, *flags);
  return {{command}};
}

}  // namespace weft::features
