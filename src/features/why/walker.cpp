// After link_path_walk() and pick_link() in the kernel's fs/namei.c.
#include "features/why/walker.h"

#include <fmt/format.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <chrono>
#include <climits>

#include "base/clock.h"
#include "features/why/permission.h"

namespace weft::why {
namespace {

constexpr int kMostLinks = 40;
constexpr size_t kMostNotedLinks = 3;
constexpr uint64_t kNoSymlinksFlag = 0x2000;  // ST_NOSYMFOLLOW
// A file's times lag by up to a tick of the kernel's clock.
constexpr int64_t kLongestLagNs = 12'000'000;

// Compares a file's times with a time of CLOCK_MONOTONIC.
class Moment {
 public:
  explicit Moment(uint64_t monotonic) {
    const uint64_t age = monotonic_ns() - monotonic;
    now_ = std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
    then_ = now_ - static_cast<int64_t>(age);
  }

  [[nodiscard]] bool is_before(statx_timestamp time) const { return is_between(then_, time); }
  [[nodiscard]] bool may_be_before(statx_timestamp time) const {
    return is_between(then_ - kLongestLagNs, time);
  }

 private:
  // A time in the future comes from another clock.
  [[nodiscard]] bool is_between(int64_t start, statx_timestamp time) const {
    constexpr int64_t kNsPerSecond = 1'000'000'000;
    if (time.tv_sec < 0 || time.tv_sec > now_ / kNsPerSecond) return false;
    const int64_t stamp = time.tv_sec * kNsPerSecond + time.tv_nsec;
    return stamp > start && stamp <= now_;
  }

  int64_t now_;
  int64_t then_;
};

// A write, or a new entry in a directory, sets both times; a new mode or owner sets only one.
bool has_new_attributes(const struct statx& facts, const Moment& call) {
  return call.is_before(facts.stx_ctime) && (facts.stx_ctime.tv_sec != facts.stx_mtime.tv_sec ||
                                             facts.stx_ctime.tv_nsec != facts.stx_mtime.tv_nsec);
}

std::string child_path(const Node& directory, std::string_view name) {
  if (directory.is_start) return std::string(name);
  return fmt::format("{}{}{}", directory.path, directory.path.ends_with('/') ? "" : "/", name);
}

}  // namespace

std::string_view type_name(unsigned mode) {
  switch (mode & S_IFMT) {
    case S_IFREG:
      return "regular file";
    case S_IFDIR:
      return "directory";
    case S_IFLNK:
      return "symbolic link";
    case S_IFIFO:
      return "pipe";
    case S_IFSOCK:
      return "socket";
    case S_IFCHR:
      return "character device";
    case S_IFBLK:
      return "block device";
    default:
      return "special file";
  }
}

// An obstacle that would have given another errno lies behind the real one.
Error Walker::blame(int number, Error cause) const {
  return failure_.is(number) ? std::move(cause) : unknown_cause();
}

Result<Node> Walker::root() {
  if (!root_) root_ = WEFT_TRY(views_.locate(failure_, WEFT_ROOT_FILE));
  return *root_;
}

Result<Node> Walker::start_of(const Path& path) {
  if (path.text.size() >= PATH_MAX) {
    return blame(ENAMETOOLONG,
                 error("why.path_too_long", {{"value", path.text.size()}, {"limit", PATH_MAX - 1}}));
  }
  if (path.text.empty() && !path.may_be_empty) return blame(ENOENT, error("why.empty_path"));
  if (path.text.starts_with('/')) return root();
  const weft_file& file = failure_.scene.files[path.slot];
  start_ = failure_.name_of(path.slot);
  if (!path.text.empty() && file.state == WEFT_FILE_OPEN) {
    if (!S_ISDIR(file.mode))
      return blame(ENOTDIR, error("why.not_a_directory", {{"path", start_}, {"type", type_name(file.mode)}}));
    if (file.is_removed != 0 && failure_.is(ENOENT) && !path.text.starts_with(".."))
      return error("why.directory_removed", {{"path", start_}});
  }
  return views_.locate(failure_, path.slot);
}

Result<Entry> Walker::to_parent(const Path& path) {
  links_.clear();
  links_followed_ = 0;
  start_.clear();
  return walk(WEFT_TRY(start_of(path)), path.text);
}

Result<Entry> Walker::walk(Node directory, std::string_view text) {
  if (text.starts_with('/')) directory = WEFT_TRY(root());
  const std::vector<std::string_view> names = split(text, "/");
  for (size_t index = 0; index < names.size(); index++) {
    WEFT_TRY(check_access(directory, X_OK));
    Entry entry{directory, std::string(names[index]), child_path(directory, names[index]),
                text.ends_with('/')};
    if (index + 1 == names.size()) return entry;
    const size_t depth = links_.size();
    WEFT_TRY(find(entry, false));
    directory = WEFT_TRY(require_node(WEFT_TRY(follow(entry, false))));
    WEFT_TRY(require_directory(directory));
    directory.path = entry.path;
    directory.is_start = false;
    links_.resize(depth);
  }
  return Entry{.parent = directory, .path = directory.path};
}

Result<void> Walker::find(Entry& entry, bool is_last) {
  if (entry.name.empty() || entry.name == "." ||
      (entry.name == ".." && entry.parent.is_same(WEFT_TRY(root())))) {
    entry.node = entry.parent;
  } else {
    entry.node = Node::locate(entry.parent.handle->get(), entry.name);
    const int number = entry.node ? 0 : errno;
    if (number == ENAMETOOLONG) {
      struct statvfs system {};
      fstatvfs(entry.parent.handle->get(), &system);
      return blame(number,
                   error("why.name_too_long",
                         {{"path", entry.path}, {"value", entry.name.size()}, {"limit", system.f_namemax}}));
    }
    if (number != 0 && number != ENOENT) return unknown_cause();
  }
  if (entry.node) {
    entry.node->path = entry.path;
    WEFT_TRY(views_.check_is_inert(failure_, *entry.node));
  }
  return failure_.is_held() || !entry.is_plain() ? Result<void>() : allow_for_changes(entry, is_last);
}

// The thread has gone on, and what is found now may not be what its call found.
Result<void> Walker::allow_for_changes(Entry& entry, bool is_last) {
  const Moment call(failure_.head.call.time_ns);
  const Error changed = inferred(error("why.changed_since", {{"path", entry.path}}));
  // There, a file gets its times when it is first looked at, and goes with its process.
  const std::string type = views_.mount_of(failure_, entry.node.value_or(entry.parent)).type;
  if (type == "proc" && !entry.node && !is_last) return changed;
  if (type == "proc" || type == "sysfs") return {};

  if (!entry.node) {
    if (is_last && failure_.is(ENOENT)) return {};
    if (failure_.later_change_of(entry.name)) return changed;
    if (!is_last && call.is_before(entry.parent.facts.stx_mtime)) changed_path_ = entry.parent.path;
    return {};
  }
  const struct statx& facts = entry.node->facts;
  const bool has_birth = (facts.stx_mask & STATX_BTIME) != 0;
  const std::optional<uint64_t> creation = failure_.later_creation_of(entry.name);
  const bool is_new =
      (has_birth && call.is_before(facts.stx_btime)) ||
      (creation && Moment(*creation).may_be_before(has_birth ? facts.stx_btime : facts.stx_ctime));
  if (is_new && failure_.is(ENOENT)) {
    entry.node.reset();
    changed_path_ = entry.path;
    return {};
  }
  const std::optional<uint64_t> change = failure_.later_change_of(entry.name);
  const bool is_altered = change && (Moment(*change).may_be_before(facts.stx_ctime) ||
                                     entry.node->has_attribute(STATX_ATTR_MOUNT_ROOT));
  return is_new || is_altered || has_new_attributes(facts, call) ? changed : Result<void>();
}

Result<void> Walker::check_may_follow(const Entry& entry, bool is_last) {
  const Node& link = *entry.node;
  if (++links_followed_ > kMostLinks) {
    const bool is_loop = std::ranges::any_of(links_, [&](const Link& it) { return it.node.is_same(link); });
    Error cause = is_loop ? error("why.link_loop") : error("why.too_many_links");
    cause.fields = {{"path", links_.empty() ? link.path : links_.front().node.path},
                    {"value", links_followed_},
                    {"limit", kMostLinks}};
    return blame(ELOOP, cause);
  }
  const struct statx& directory = entry.parent.facts;
  const uint32_t owner = link.facts.stx_uid;
  if (is_last && failure_.is(EACCES) && (directory.stx_mode & (S_ISVTX | S_IWOTH)) == (S_ISVTX | S_IWOTH) &&
      owner != who.fsuid && owner != directory.stx_uid &&
      read_number("/proc/sys/fs/protected_symlinks") > 0) {
    return error("why.protected_symlink", {{"path", link.path}, {"owner", owner}, {"uid", who.fsuid}});
  }
  if (failure_.is(ELOOP) && link.has_mount_flag(kNoSymlinksFlag))
    return error("why.mount_follows_no_links", {{"path", link.path}, {"mount", mount_point_of(link)}});
  return {};
}

Result<std::string> Walker::read_link(const Entry& entry) {
  const Node& link = *entry.node;
  if (views_.mount_of(failure_, link).type == "proc") {
    // Below its top, links lead straight to a file. At its top, two depend on who reads them.
    const std::optional<Node> own = Node::locate(AT_FDCWD, "/proc");
    const bool is_own = own && own->facts.stx_dev_minor == link.facts.stx_dev_minor;
    if (!is_own || entry.parent.facts.stx_ino != own->facts.stx_ino)
      return inferred(error("why.not_looked_at", {{"path", link.path}, {"file_system", "proc"}}));
    if (entry.name == "self") return std::to_string(failure_.head.call.pid);
    if (entry.name == "thread-self") return fmt::format("{}/task/{}", failure_.head.call.pid, failure_.tid());
  }
  std::string target(PATH_MAX, '\0');
  const ssize_t size = readlinkat(link.handle->get(), "", target.data(), target.size());
  if (size <= 0) return unknown_cause();
  target.resize(static_cast<size_t>(size));
  return target;
}

Result<Entry> Walker::follow(Entry entry, bool is_last) {
  while (entry.node && entry.node->type() == S_IFLNK) {
    WEFT_TRY(check_may_follow(entry, is_last));
    const std::string target = WEFT_TRY(read_link(entry));
    links_.push_back({*entry.node, target});
    const bool had_trailing_slash = entry.has_trailing_slash;
    entry = WEFT_TRY(walk(entry.parent, target));
    entry.has_trailing_slash |= had_trailing_slash;
    WEFT_TRY(find(entry, is_last));
  }
  return entry;
}

Result<Entry> Walker::resolve(const Path& path, bool follows_link) {
  Entry entry = WEFT_TRY(to_parent(path));
  WEFT_TRY(find(entry));
  if (follows_link || entry.has_trailing_slash) entry = WEFT_TRY(follow(entry, true));
  if (entry.node && entry.has_trailing_slash) WEFT_TRY(require_directory(*entry.node));
  return entry;
}

Result<Node> Walker::existing(const Path& path, bool follows_link) {
  return require_node(WEFT_TRY(resolve(path, follows_link)));
}

Result<Node> Walker::require_node(const Entry& entry) {
  if (entry.node) return *entry.node;
  if (!failure_.is(ENOENT)) return unknown_cause();
  Error cause = error("why.missing", {{"path", entry.path}});
  if (!entry.path.starts_with('/')) cause.fields.emplace_back("directory", start_);
  if (changed_path_) cause = inferred(cause);
  if (!links_.empty() && views_.mount_of(failure_, links_.front().node).type != "proc") {
    const Link link = links_.front();
    links_.erase(links_.begin());
    const Error dangling = error("why.dangling_link", {{"path", link.node.path}, {"target", link.target}});
    failure_.notes.push_back(std::exchange(cause, changed_path_ ? inferred(dangling) : dangling));
  }
  if (changed_path_) failure_.notes.push_back(error("why.changed_after", {{"path", *changed_path_}}));
  if (entry.name.ends_with('\r'))
    failure_.notes.push_back(error("why.name_ends_with_return", {{"path", entry.path}}));
  return cause;
}

Result<void> Walker::require_directory(const Node& node) {
  if (node.type() == S_IFDIR) return {};
  return blame(ENOTDIR,
               error("why.not_a_directory", {{"path", node.path}, {"type", type_name(node.type())}}));
}

Result<void> Walker::check_access(const Node& file, unsigned wanted) const {
  if (failure_.is(EPERM) && (wanted & W_OK) != 0 && file.has_attribute(STATX_ATTR_IMMUTABLE))
    return error("why.immutable", {{"path", file.path}});
  const std::optional<Error> denial = failure_.is(EACCES) ? find_denial(who, file, wanted) : std::nullopt;
  return denial ? *denial : Result<void>();
}

Result<void> Walker::check_writable_mount(const Node& file) {
  if (!failure_.is(EROFS) || !file.has_mount_flag(ST_RDONLY)) return {};
  return error("why.read_only_mount", {{"path", file.path}, {"mount", mount_point_of(file)}});
}

Result<void> Walker::check_executable_mount(const Node& file) {
  if (!failure_.is(EACCES) || file.type() != S_IFREG || !file.has_mount_flag(ST_NOEXEC)) return {};
  return error("why.noexec_mount", {{"path", file.path}, {"mount", mount_point_of(file)}});
}

Result<void> Walker::check_not_append_only(const Node& file) const {
  if (!failure_.is(EPERM) || !file.has_attribute(STATX_ATTR_APPEND)) return {};
  return error("why.append_only", {{"path", file.path}});
}

Result<void> Walker::check_is_not_rewritten(const Node& file) const {
  if (failure_.is_held() || !Moment(failure_.head.call.time_ns).is_before(file.facts.stx_ctime)) return {};
  return inferred(error("why.changed_since", {{"path", file.path}}));
}

void Walker::note_links() {
  for (const Link& link : std::span(links_).first(std::min(links_.size(), kMostNotedLinks))) {
    failure_.notes.push_back(error("why.through_link", {{"path", link.node.path}, {"target", link.target}}));
  }
}

}  // namespace weft::why
