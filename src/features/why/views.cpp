#include "features/why/views.h"

#include <fmt/format.h>
#include <sched.h>
#include <sys/vfs.h>

#include <algorithm>
#include <thread>

#include "base/clock.h"
#include "process/proc_files.h"

namespace weft::why {
namespace {

constexpr uint64_t kCheckIntervalNs = 50'000'000;
// The ids of mounts and devices are soon used again.
constexpr uint64_t kMountMemoryNs = 100'000'000;

std::string proc_entry_of(const Failure& failure, size_t slot) {
  if (slot == WEFT_ROOT_FILE) return "root";
  const size_t index = failure.plan.files[slot];
  const int number = index < WEFT_CALL_ARGUMENTS ? failure.call.int_argument(index) : AT_FDCWD;
  return number == AT_FDCWD ? "cwd" : "fd/" + std::to_string(number);
}

bool is_file(const std::optional<Node>& node, const weft_file& file) {
  return node && node->facts.stx_mnt_id == file.mount && node->facts.stx_ino == file.inode;
}

// The table writes a space as \040.
std::string unescaped(std::string_view text) {
  std::string plain;
  for (size_t at = 0; at < text.size(); at++) {
    const bool is_escape = text[at] == '\\' && at + 3 < text.size();
    plain += is_escape ? static_cast<char>(number_in(text.substr(at + 1, 3), 8)) : text[at];
    at += is_escape ? 3 : 0;
  }
  return plain;
}

// Within a chroot, the table lacks the mount that the root is in, but may have another of its device.
Mount find_mount(std::string_view table, const struct statx& facts) {
  enum : uint8_t { kId, kParent, kDevice, kRoot, kPoint };
  const std::string device = fmt::format("{}:{}", facts.stx_dev_major, facts.stx_dev_minor);
  Mount found;
  for (const std::string_view line : split(table, "\n")) {
    const std::vector<std::string_view> columns = split(line);
    const auto separator = std::ranges::find(columns, "-");
    if (columns.size() <= kPoint || columns.end() - separator < 2) continue;
    if (number_in(columns[kId]) == facts.stx_mnt_id)
      return {std::string(separator[1]), unescaped(columns[kPoint])};
    if (columns[kDevice] == device) found.type = separator[1];
  }
  return found;
}

}  // namespace

std::optional<Node> Node::locate(int directory, const std::string& name, int flags) {
  Node node{std::make_shared<const Descriptor>(openat(directory, name.c_str(), O_PATH | O_CLOEXEC | flags))};
  if (!*node.handle || statx(node.handle->get(), "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC | AT_NO_AUTOMOUNT,
                             STATX_BASIC_STATS | STATX_BTIME | STATX_MNT_ID, &node.facts) != 0) {
    return std::nullopt;
  }
  return node;
}

bool Node::is_same(const Node& other) const {
  return facts.stx_mnt_id == other.facts.stx_mnt_id && facts.stx_ino == other.facts.stx_ino;
}

bool Node::has_mount_flag(uint64_t flag) const {
  struct statfs system {};
  return fstatfs(handle->get(), &system) == 0 && (static_cast<uint64_t>(system.f_flags) & flag) != 0;
}

std::string Node::own_path() const { return "/proc/self/fd/" + std::to_string(handle->get()); }

void Views::hold_namespace(int32_t tid, uint32_t id) {
  const auto held = namespaces_.find(id);
  if (id == own_namespace_ || (held != namespaces_.end() && held->second.left_ns == UINT64_MAX)) return;
  Descriptor handle(open(process::proc_path(tid, "ns/mnt").c_str(), O_RDONLY | O_CLOEXEC));
  struct stat space {};
  if (handle && fstat(handle.get(), &space) == 0 && space.st_ino == id)
    namespaces_[id] = {std::move(handle), tid};
}

void Views::release_namespaces(uint64_t examined_until_ns) {
  const uint64_t now = monotonic_ns();
  if (now < next_check_ns_) return;
  next_check_ns_ = now + kCheckIntervalNs;
  std::erase_if(namespaces_, [&](const auto& it) { return it.second.left_ns < examined_until_ns; });
  for (auto& [id, held] : namespaces_) {
    if (namespace_of(held.tid, "mnt") != id) held.left_ns = std::min(held.left_ns, monotonic_ns());
  }
}

void Views::within_namespace(const Failure& failure, const std::function<void()>& look) {
  if (failure.scene.mount_namespace == own_namespace_) return look();
  const auto held = namespaces_.find(failure.scene.mount_namespace);
  if (held == namespaces_.end()) return;
  std::thread([&] {
    if (unshare(CLONE_FS) == 0 && setns(held->second.handle.get(), CLONE_NEWNS) == 0) look();
  }).join();
}

std::optional<Node> Views::locate_by_names(const Failure& failure, size_t slot) {
  const weft_file& file = failure.scene.files[slot];
  std::optional<Node> top;
  if (file.has_whole_name != 0) within_namespace(failure, [&] { top = Node::locate(AT_FDCWD, "/"); });
  const std::vector<std::string> names = failure.names_of(slot);
  // If weft is in a chroot itself, the first few names lie above its root.
  for (size_t skipped = 0; top && skipped <= names.size(); skipped++) {
    std::optional<Node> node = top;
    for (size_t index = skipped; node && index < names.size(); index++) {
      node = check_is_inert(failure, *node) ? Node::locate(node->handle->get(), names[index]) : std::nullopt;
    }
    if (is_file(node, file)) return node;
  }
  return std::nullopt;
}

Result<Node> Views::locate(const Failure& failure, size_t slot) {
  const uint32_t space = failure.scene.mount_namespace;
  if (!failure.is_held()) {
    hold_namespace(failure.tid(), space);
    if (space != own_namespace_ && !namespaces_.contains(space)) return inferred(error("why.namespace_gone"));
  }
  const weft_file& file = failure.scene.files[slot];
  if (file.state != WEFT_FILE_OPEN) return unknown_cause();
  std::optional<Node> node =
      Node::locate(AT_FDCWD, process::proc_path(failure.tid(), proc_entry_of(failure, slot)), 0);
  if (!is_file(node, file)) node = locate_by_names(failure, slot);
  const std::string path = failure.name_of(slot);
  if (!is_file(node, file)) return inferred(error("why.changed_since", {{"path", path}}));
  node->path = path;
  node->is_start = slot != WEFT_ROOT_FILE;
  WEFT_TRY(check_is_inert(failure, *node));
  return *node;
}

std::string Views::read_mount_table(const Failure& failure) {
  const Descriptor proc(open("/proc", O_PATH | O_CLOEXEC));
  Descriptor table;
  const auto open_table = [&](const std::string& task) {
    table = Descriptor(openat(proc.get(), (task + "/mountinfo").c_str(), O_RDONLY | O_CLOEXEC));
  };
  within_namespace(failure, [&] { open_table("thread-self"); });
  if (!table) open_table(std::to_string(failure.tid()));
  std::string text;
  std::array<uint8_t, 1 << 14> block{};
  for (Result<size_t> count = read_fully(table.get(), block); count && *count != 0;
       count = read_fully(table.get(), block)) {
    text += as_text(std::span(block).first(*count));
  }
  return text;
}

const Mount& Views::mount_of(const Failure& failure, const Node& node) {
  if (const uint64_t now = monotonic_ns(); now >= mounts_expire_ns_) {
    mounts_.clear();
    mounts_expire_ns_ = now + kMountMemoryNs;
  }
  const struct statx& facts = node.facts;
  const auto [entry, is_new] = mounts_.try_emplace(
      {failure.scene.mount_namespace, facts.stx_mnt_id, facts.stx_dev_major, facts.stx_dev_minor});
  if (is_new) entry->second = find_mount(read_mount_table(failure), facts);
  return entry->second;
}

Result<void> Views::check_is_inert(const Failure& failure, const Node& node) {
  const std::string& type = mount_of(failure, node).type;
  if (type == "fuse" || type == "fuseblk" || type.starts_with("fuse.") || type == "autofs" ||
      node.has_attribute(STATX_ATTR_AUTOMOUNT)) {
    return inferred(error("why.not_looked_at", {{"path", node.path}, {"file_system", type}}));
  }
  return {};
}

}  // namespace weft::why
