#include "commands/target_flags.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <sstream>

#include "kernel/bpf/process_states.h"
#include "process/proc_files.h"

namespace weft::cli {
namespace {

constexpr size_t kMostListedProcesses = 8;

// With commas, or as pgrep and pidof print them. A thread's id stands for its process.
Result<std::vector<pid_t>> parse_pids(std::vector<std::string> lists) {
  std::vector<pid_t> pids;
  for (std::string& list : lists) {
    std::ranges::replace(list, ',', ' ');
    if (list.find_first_not_of(" \t\n") == std::string::npos)
      return error("usage.bad_pid", {{"value", list}});
    std::istringstream words(list);
    for (std::string word; words >> word;) {
      pid_t pid = 0;
      const auto [end, failure] = std::from_chars(word.data(), word.data() + word.size(), pid);
      if (failure != std::errc() || end != word.data() + word.size())
        return error("usage.bad_pid", {{"value", word}});
      pid = process::read_status(pid).value_or(process::TaskStatus{.process = pid}).process;
      if (std::ranges::count(pids, pid) == 0) pids.push_back(pid);
    }
  }
  return pids;
}

std::string describe_process(int32_t pid) {
  const pid_t inside = process::read_status(pid).value_or(process::TaskStatus{}).process_inside;
  return inside == 0 || inside == pid ? std::to_string(pid)
                                      : fmt::format("{} ({} in its container)", pid, inside);
}

}  // namespace

Result<process::Selection> selection_of(const RecordingFlags& flags) {
  process::Selection selection{
      .pids = WEFT_TRY(parse_pids(flags.pids)), .takes_descendants = flags.follow, .waits = flags.wait};
  if (flags.names.size() > WEFT_MOST_NAMES)
    return error("usage.too_many_names", {{"limit", int{WEFT_MOST_NAMES}}});
  for (const std::string& name : flags.names) {
    if (name.empty()) return error("usage.empty_target", {{"flag", "--name"}});
    // A path stands for its file's name. The names that programs give themselves can hold slashes too.
    selection.names.push_back(
        name.starts_with('/') || name.starts_with("./") ? name.substr(name.rfind('/') + 1) : name);
  }
  for (const std::string& group : flags.control_groups) {
    if (group.empty()) return error("usage.empty_target", {{"flag", "--cgroup"}});
    selection.control_groups.push_back(process::normal_control_group(group));
  }
  if (selection.waits && !selection.has_patterns()) return error("usage.wait_for_nothing");
  return selection;
}

std::string describe_targets(const RecordingFlags& flags, std::span<const int32_t> pids) {
  if (flags.all_processes) return "all processes";
  const std::string chosen =
      process::Selection{.names = flags.names, .control_groups = flags.control_groups}.describe();
  const std::string suffix = chosen.empty() ? "" : " " + chosen;
  if (pids.empty()) return fmt::format("processes{}, of which there are none yet", suffix);
  if (pids.size() == 1) return fmt::format("process {}{}", describe_process(pids.front()), suffix);
  std::vector<std::string> listed;
  for (const int32_t pid : pids.first(std::min(pids.size(), kMostListedProcesses)))
    listed.push_back(describe_process(pid));
  if (listed.size() < pids.size()) listed.emplace_back("...");
  return fmt::format("{} processes{} [{}]", pids.size(), suffix, fmt::join(listed, ", "));
}

}  // namespace weft::cli
