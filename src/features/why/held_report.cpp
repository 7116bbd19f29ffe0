#include "features/why/held_report.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/address.h"
#include "base/descriptor.h"
#include "features/why/failure.h"
#include "process/proc_files.h"

namespace weft::why {
namespace {

constexpr uint64_t kKibibytesInPage = kPageSize / 1024;

std::string proc_text(int32_t tid, const std::string& file) {
  Result<std::string> text = read_file(process::proc_path(tid, file));
  return text ? *std::move(text) : "";
}

std::vector<uint32_t> ids_in(std::string_view text) {
  std::vector<uint32_t> ids;
  for (const std::string_view word : split(text, " \t\n"))
    ids.push_back(static_cast<uint32_t>(number_in(word)));
  return ids;
}

// Each line has the first id inside, the first outside, and their count. To a reader that is in the same
// namespace, the ids inside are its own.
weft_id_map read_id_map(int32_t tid, const std::string& file, bool is_own_namespace) {
  const std::vector<uint32_t> numbers = ids_in(proc_text(tid, file));
  weft_id_map map{.count = static_cast<uint32_t>(numbers.size() / 3)};
  for (size_t line = 0; line < std::min<size_t>(map.count, WEFT_MOST_ID_RANGES); line++) {
    map.ranges[line] = {numbers[3 * line + (is_own_namespace ? 0 : 1)], numbers[3 * line + 2]};
  }
  return map;
}

void read_credentials(weft_scene& scene, int32_t tid, std::string_view status) {
  enum : uint8_t { kReal, kEffective, kSaved, kFileSystem, kKinds };
  std::vector<uint32_t> users = ids_in(value_in(status, "Uid:"));
  std::vector<uint32_t> own_groups = ids_in(value_in(status, "Gid:"));
  const std::vector<uint32_t> groups = ids_in(value_in(status, "Groups:"));
  users.resize(kKinds);
  own_groups.resize(kKinds);
  const bool is_own_namespace = scene.user_namespace == namespace_of(getpid(), "user");
  scene.credentials = {.effective_capabilities = number_in(value_in(status, "CapEff:"), 16),
                       .permitted_capabilities = number_in(value_in(status, "CapPrm:"), 16),
                       .uid = users[kReal],
                       .euid = users[kEffective],
                       .fsuid = users[kFileSystem],
                       .gid = own_groups[kReal],
                       .fsgid = own_groups[kFileSystem],
                       .group_count = static_cast<uint32_t>(groups.size()),
                       .uid_map = read_id_map(tid, "uid_map", is_own_namespace),
                       .gid_map = read_id_map(tid, "gid_map", is_own_namespace)};
  std::copy_n(groups.begin(), std::min<size_t>(groups.size(), WEFT_MOST_GROUPS), scene.credentials.groups);
}

// After a heading, a line for each resource in the order of their numbers, with its name in a fixed width.
void read_limits(weft_scene& scene, int32_t tid) {
  constexpr size_t kNameWidth = 26;
  const auto limit_in = [](std::string_view word) {
    return word == "unlimited" ? UINT64_MAX : number_in(word);
  };
  const std::string text = proc_text(tid, "limits");
  const std::vector<std::string_view> lines = split(text, "\n");
  for (size_t resource = 0; resource < WEFT_LIMITS && resource + 1 < lines.size(); resource++) {
    const std::string_view line = lines[resource + 1];
    const std::vector<std::string_view> words = split(line.substr(std::min(kNameWidth, line.size())));
    if (words.size() >= 2) scene.limits[resource] = {limit_in(words[0]), limit_in(words[1])};
  }
}

uint64_t count_tasks_of(uint32_t user) {
  uint64_t count = 0;
  for (const int32_t pid : process::list_processes()) {
    const std::string status = proc_text(pid, "status");
    if (number_in(value_in(status, "Uid:")) == user) count += number_in(value_in(status, "Threads:"));
  }
  return count;
}

uint32_t count_mappings(int32_t tid) {
  const std::string maps = proc_text(tid, "maps");
  return static_cast<uint32_t>(std::ranges::count(maps, '\n') - (maps.ends_with("[vsyscall]\n") ? 1 : 0));
}

std::string name_behind(const std::string& link, const weft_file& file) {
  constexpr std::string_view kRemoved = " (deleted)";
  std::error_code failure;
  std::string name = std::filesystem::read_symlink(link, failure);
  if (file.is_removed != 0 && name.ends_with(kRemoved)) name.resize(name.size() - kRemoved.size());
  if (name.starts_with("pipe:")) return "";
  if (name.starts_with("anon_inode:")) return name.substr(name.find(':') + 1);
  if (!name.starts_with("socket:")) return name;
  std::array<char, 64> protocol{};
  getxattr(link.c_str(), "system.sockprotoname", protocol.data(), protocol.size() - 1);
  return protocol.data();
}

void add_names(weft_report& report, size_t slot, std::string_view path) {
  const std::vector<std::string_view> downwards = split(path, "/");
  std::string names;
  for (auto name = downwards.rbegin(); name != downwards.rend(); ++name) names.append(*name) += '\0';
  weft_report_head& head = report.head;
  if (names.size() > sizeof report.data - head.data_size) return;
  std::ranges::copy(names, report.data + head.data_size);
  head.offsets[WEFT_FILE_NAMES + slot] = static_cast<uint16_t>(head.data_size);
  head.sizes[WEFT_FILE_NAMES + slot] = static_cast<uint16_t>(names.size());
  head.data_size += static_cast<uint32_t>(names.size());
  head.scene.files[slot].has_whole_name = path.starts_with('/');
}

void read_linked_file(weft_report& report, size_t slot, const std::string& entry) {
  const std::string link = process::proc_path(report.head.call.tid, entry);
  weft_file& file = report.head.scene.files[slot];
  struct statx facts {};
  if (statx(AT_FDCWD, link.c_str(), AT_STATX_DONT_SYNC | AT_NO_AUTOMOUNT, STATX_BASIC_STATS, &facts) != 0) {
    file.state = errno == ENOENT ? WEFT_FILE_CLOSED : WEFT_FILE_UNKNOWN;
    return;
  }
  file = {.inode = facts.stx_ino,
          .size = amount(facts.stx_size),
          .mount = static_cast<uint32_t>(facts.stx_mnt_id),
          .mode = facts.stx_mode,
          .state = WEFT_FILE_OPEN,
          .is_removed = facts.stx_nlink == 0};
  add_names(report, slot, name_behind(link, file));
}

// From the mount table, since statfs would wait for a FUSE server, which may be held too.
bool is_noexec_mount(int32_t tid, uint32_t mount) {
  constexpr size_t kOptionsColumn = 4;
  const std::string table = proc_text(tid, "mountinfo");
  const std::vector<std::string_view> columns = split(value_in(table, std::to_string(mount) + " "));
  return columns.size() > kOptionsColumn && columns[kOptionsColumn].find(",noexec") != std::string_view::npos;
}

void read_slot(weft_report& report, size_t slot, uint8_t argument) {
  if (argument == WEFT_NO_ARGUMENT) return;
  const weft_call_head& call = report.head.call;
  const int number = argument < WEFT_CALL_ARGUMENTS ? static_cast<int>(call.arguments[argument]) : AT_FDCWD;
  if (number == AT_FDCWD) return read_linked_file(report, slot, "cwd");
  read_linked_file(report, slot, "fd/" + std::to_string(number));
  weft_file& file = report.head.scene.files[slot];
  const std::string details = proc_text(call.tid, "fdinfo/" + std::to_string(number));
  file.position = amount(number_in(value_in(details, "pos:")));
  file.open_flags = static_cast<uint32_t>(number_in(value_in(details, "flags:"), 8));
  file.is_on_noexec_mount = report.head.error == EPERM && is_noexec_mount(call.tid, file.mount);
}

}  // namespace

void read_held_scene(weft_report& report, const weft_failure_plan& plan) {
  const int32_t tid = report.head.call.tid;
  weft_scene& scene = report.head.scene;
  const std::string status = proc_text(tid, "status");
  scene.user_namespace = namespace_of(tid, "user");
  scene.mount_namespace = namespace_of(tid, "mnt");
  scene.net_namespace = namespace_of(tid, "net");
  scene.pid_namespace = namespace_of(tid, "pid");
  read_credentials(scene, tid, status);
  read_limits(scene, tid);
  scene.mapped_pages = number_in(value_in(status, "VmSize:")) / kKibibytesInPage;
  scene.data_pages = number_in(value_in(status, "VmData:")) / kKibibytesInPage;
  scene.locked_pages = number_in(value_in(status, "VmLck:")) / kKibibytesInPage;
  scene.seccomp_mode = static_cast<uint32_t>(number_in(value_in(status, "Seccomp:")));
  // These two take long, so only when they can matter.
  if (report.head.error == ENOMEM) scene.mappings = count_mappings(tid);
  if (report.head.error == EAGAIN && weft_may_start_task(report.head.call.number) != 0)
    scene.tasks_of_user = count_tasks_of(scene.credentials.uid);
  read_slot(report, WEFT_FIRST_FILE, plan.files[WEFT_FIRST_FILE]);
  read_slot(report, WEFT_SECOND_FILE, plan.files[WEFT_SECOND_FILE]);
  read_linked_file(report, WEFT_ROOT_FILE, "root");
}

}  // namespace weft::why
