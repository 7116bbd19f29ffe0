#include "process/selection.h"

#include <fmt/format.h>
#include <mntent.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <sstream>

#include "base/descriptor.h"
#include "base/names.h"
#include "process/proc_files.h"

namespace weft::process {
namespace {

constexpr size_t kLongestKernelName = 15;
constexpr size_t kShortestContainerId = 12;

std::string_view last_part(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string executable_name_of(pid_t pid) {
  std::error_code failure;
  const std::string path = std::filesystem::read_symlink(proc_path(pid, "exe"), failure);
  return std::string(last_part(std::string_view(path).substr(0, path.rfind(" (deleted)"))));
}

// The kernel cuts a name, and the rest is then in the command line: its first word, or a script's second.
bool has_name(pid_t pid, std::string_view name) {
  if (executable_name_of(pid) == name) return true;
  if (read_thread_name(pid, pid) != name.substr(0, kLongestKernelName)) return false;
  if (name.size() <= kLongestKernelName) return true;
  return std::ranges::count(read_command_line(pid), name, last_part) != 0;
}

// One for each hierarchy.
std::vector<std::string> control_groups_of(pid_t pid) {
  std::vector<std::string> paths;
  const Result<std::string> text = read_file(proc_path(pid, "cgroup"));
  std::istringstream lines(text ? *text : "");
  for (std::string line; std::getline(lines, line);)
    paths.push_back(line.substr(line.find(':', line.find(':') + 1) + 1));
  return paths;
}

// Runtimes put the id between a prefix and a suffix, as in docker-ID.scope. Podman's monitor has it too.
bool holds_container_id(std::string_view part, std::string_view id) {
  if (id.size() < kShortestContainerId || id.find_first_not_of("0123456789abcdef") != std::string_view::npos)
    return false;
  return part.substr(part.find_last_of("-:") + 1).starts_with(id) &&
         part.find("conmon") == std::string_view::npos;
}

bool is_within(const std::string& path, const std::string& group) {
  if (group.starts_with('/')) return group == "/" || (path + "/").starts_with(group + "/");
  if ((path + "/").find("/" + group + "/") != std::string::npos) return true;
  return std::ranges::any_of(std::filesystem::path(path), [&](const std::filesystem::path& part) {
    return part == group + ".service" || holds_container_id(part.native(), group);
  });
}

}  // namespace

bool is_weft(pid_t pid) {
  struct stat own {};
  struct stat its {};
  return stat("/proc/self/exe", &own) == 0 && stat(proc_path(pid, "exe").c_str(), &its) == 0 &&
         own.st_dev == its.st_dev && own.st_ino == its.st_ino;
}

bool Selection::matches(pid_t pid) const {
  bool found = std::ranges::any_of(names, [&](const std::string& name) { return has_name(pid, name); });
  for (const std::string& path : control_groups.empty() ? std::vector<std::string>() : control_groups_of(pid))
    found |=
        std::ranges::any_of(control_groups, [&](const std::string& group) { return is_within(path, group); });
  return found && !is_weft(pid);
}

bool Selection::has_short_name(std::string_view name) const {
  return std::ranges::any_of(
      names, [&](std::string_view wanted) { return wanted.substr(0, kLongestKernelName) == name; });
}

std::string Selection::describe() const {
  if (!names.empty()) return fmt::format("named {}", fmt::join(names, " or "));
  return control_groups.empty() ? "" : fmt::format("in {}", fmt::join(control_groups, " or "));
}

Error Selection::explain_no_match() const {
  const std::string& wanted = names.empty() ? control_groups.front() : names.front();
  NearestNames nearest(names.empty() ? last_part(wanted) : wanted);
  for (const pid_t pid : list_processes()) {
    if (is_weft(pid) || is_dying(pid)) continue;
    if (!names.empty()) {
      nearest.consider(read_thread_name(pid, pid));
      nearest.consider(executable_name_of(pid));
      continue;
    }
    for (const std::string& path : control_groups_of(pid)) {
      for (const std::filesystem::path& part : std::filesystem::path(path)) nearest.consider(part.native());
    }
  }
  return error("target.nothing_matches", {{"selection", describe()}, {"nearest", nearest.names()}});
}

std::string normal_control_group(std::string_view typed) {
  std::string path = std::filesystem::path(typed).lexically_normal();
  if (path.size() > 1 && path.ends_with('/')) path.pop_back();
  const std::unique_ptr<FILE, int (*)(FILE*)> mounts(setmntent("/proc/self/mounts", "re"), endmntent);
  while (const mntent* mount = mounts ? getmntent(mounts.get()) : nullptr) {
    const std::string point = mount->mnt_dir;
    if (std::string_view(mount->mnt_type).starts_with("cgroup") && is_within(path, point))
      return path == point ? "/" : path.substr(point.size());
  }
  return path;
}

}  // namespace weft::process
