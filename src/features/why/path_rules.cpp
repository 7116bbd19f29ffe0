// After do_open() in the kernel's fs/namei.c, and the calls of fs/open.c and fs/attr.c.
#include <linux/capability.h>
#include <linux/openat2.h>
#include <sys/statvfs.h>

#include "features/why/entry_rules.h"
#include "features/why/permission.h"
#include "features/why/rules.h"
#include "features/why/walker.h"

namespace weft::why {
namespace {

constexpr uint32_t kFchmodat2 = 452;

Error not_owner(const Walker& walker, const Node& file) {
  return error("why.not_owner",
               {{"path", file.path}, {"owner", file.facts.stx_uid}, {"uid", walker.who.fsuid}});
}

Result<void> check_sticky_creation(const Walker& walker, const Entry& entry) {
  const Node& file = *entry.node;
  const struct statx& directory = entry.parent.facts;
  if (!walker.failure().is(EACCES) || (directory.stx_mode & S_ISVTX) == 0 ||
      file.facts.stx_uid == directory.stx_uid || file.facts.stx_uid == walker.who.fsuid) {
    return {};
  }
  const std::string setting = file.type() == S_IFREG   ? "protected_regular"
                              : file.type() == S_IFIFO ? "protected_fifos"
                                                       : "";
  const int64_t level = setting.empty() ? 1 : read_number("/proc/sys/fs/" + setting).value_or(0);
  if ((directory.stx_mode & (level >= 2 ? S_IWOTH | S_IWGRP : level == 1 ? S_IWOTH : 0)) == 0) return {};
  return error(
      "why.protected_file",
      {{"path", file.path}, {"owner", file.facts.stx_uid}, {"uid", walker.who.fsuid}, {"setting", setting}});
}

Result<void> check_may_open(Walker& walker, const Node& file, uint64_t flags) {
  const Failure& failure = walker.failure();
  const uint64_t access = flags & O_ACCMODE;
  const bool truncates = (flags & O_TRUNC) != 0;
  const bool writes = access != O_RDONLY || truncates;
  if (failure.is(ELOOP) && file.type() == S_IFLNK)
    return error("why.link_not_followed", {{"path", file.path}});
  if (failure.is(EISDIR) && file.type() == S_IFDIR) return is_a_directory(file);
  if (failure.is(EACCES) && (file.type() == S_IFCHR || file.type() == S_IFBLK) &&
      file.has_mount_flag(ST_NODEV))
    return error("why.nodev_mount", {{"path", file.path}, {"mount", walker.mount_point_of(file)}});
  if (writes) WEFT_TRY(walker.check_writable_mount(file));
  WEFT_TRY(walker.check_access(file, (access != O_WRONLY ? R_OK : 0U) | (writes ? W_OK : 0U)));
  if (writes && ((flags & O_APPEND) == 0 || truncates)) WEFT_TRY(walker.check_not_append_only(file));
  if (failure.is(EPERM) && (flags & O_NOATIME) != 0 && !acts_as_owner(walker.who, file))
    return not_owner(walker, file);
  if (failure.is(ETXTBSY) && writes) return inferred(error("why.program_is_running", {{"path", file.path}}));
  if (!failure.is(ENXIO)) return {};
  if (file.type() == S_IFSOCK) return error("why.opens_socket", {{"path", file.path}});
  if (file.type() == S_IFIFO) return inferred(error("why.fifo_without_reader", {{"path", file.path}}));
  return file.type() == S_IFREG ? Result<void>() : inferred(error("why.no_device", {{"path", file.path}}));
}

Result<void> examine_open(Walker& walker, const Path& path) {
  const Failure& failure = walker.failure();
  const open_how how = failure.content("how").as<open_how>().value_or(open_how{});
  if (how.resolve != 0) return {};
  uint64_t flags =
      failure.is_call({__NR_creat}) ? O_CREAT | O_WRONLY | O_TRUNC : how.flags | failure.argument("flags");
  if ((flags & O_PATH) != 0) flags &= O_PATH | O_DIRECTORY | O_NOFOLLOW;
  const bool creates = (flags & O_CREAT) != 0;
  const bool is_exclusive = creates && (flags & O_EXCL) != 0;
  if (creates && failure.is(EISDIR) && path.text.ends_with('/'))
    return error("why.trailing_slash", {{"path", path.text}});

  const Entry entry = WEFT_TRY(walker.resolve(path, (flags & O_NOFOLLOW) == 0 && !is_exclusive));
  if (creates && !entry.node) return check_may_create(walker, entry.parent);
  const Node file = WEFT_TRY(walker.require_node(entry));
  if (is_exclusive && failure.is(EEXIST)) return already_exists(file);
  if (creates && file.type() != S_IFDIR) WEFT_TRY(check_sticky_creation(walker, entry));
  if ((flags & O_DIRECTORY) != 0) WEFT_TRY(walker.require_directory(file));
  if ((flags & O_TMPFILE) == O_TMPFILE) return check_may_create(walker, file);
  return (flags & O_PATH) != 0 ? Result<void>() : check_may_open(walker, file, flags);
}

Result<void> examine_access(Walker& walker, const Path& path, bool follows_link) {
  const Failure& failure = walker.failure();
  if ((failure.argument("flags") & AT_EACCESS) == 0) {
    weft_credentials& who = walker.who;
    const bool is_root = who.uid == (who.uid_map.count != 0 ? who.uid_map.ranges[0].first : 0);
    who.fsuid = who.uid;
    who.fsgid = who.gid;
    who.effective_capabilities = is_root ? who.permitted_capabilities : 0;
  }
  const auto wanted = static_cast<unsigned>(failure.argument("mode") & S_IRWXO);
  const Node file = WEFT_TRY(walker.existing(path, follows_link));
  if ((wanted & X_OK) != 0) WEFT_TRY(walker.check_executable_mount(file));
  WEFT_TRY(walker.check_access(file, wanted));
  return walker.check_writable_mount(file);
}

Result<void> check_new_owner(const Walker& walker, const Node& file) {
  const Failure& failure = walker.failure();
  // The ids that the call gives are those of its own user namespace.
  const weft_id_map& map = walker.who.uid_map;
  if (map.count != 1 || map.ranges[0].first != 0 || has_capability_over(walker.who, file, CAP_CHOWN))
    return {};
  const auto owner = static_cast<uint32_t>(failure.argument("owner"));
  const auto group = static_cast<uint32_t>(failure.argument("group"));
  if (owner != UINT32_MAX && owner != file.facts.stx_uid) return missing_capability(failure, {"CAP_CHOWN"});
  if (walker.who.fsuid != file.facts.stx_uid) return not_owner(walker, file);
  if (group == UINT32_MAX || group == file.facts.stx_gid || is_in_group(walker.who, group)) return {};
  return error("why.not_in_group", {{"path", file.path}, {"group", group}, {"uid", walker.who.fsuid}});
}

Result<void> examine_change(Walker& walker, const Node& file) {
  const Failure& failure = walker.failure();
  WEFT_TRY(walker.check_writable_mount(file));
  // Whoever may write to a file may set its times to now.
  WEFT_TRY(walker.check_access(file, W_OK));
  WEFT_TRY(walker.check_not_append_only(file));
  if (!failure.is(EPERM)) return {};
  if (failure.call.name().find("chown") != std::string::npos) return check_new_owner(walker, file);
  return acts_as_owner(walker.who, file) ? Result<void>() : not_owner(walker, file);
}

// For the calls that only look a file up before they act on it.
Result<void> examine_file(Walker& walker, const Node& file) {
  const Failure& failure = walker.failure();
  if (failure.is_call({__NR_chdir, __NR_fchdir, __NR_chroot})) {
    WEFT_TRY(walker.require_directory(file));
    return walker.check_access(file, X_OK);
  }
  if (failure.is_call({__NR_chmod, __NR_fchmod, __NR_fchmodat, kFchmodat2, __NR_chown, __NR_lchown,
                       __NR_fchown, __NR_fchownat, __NR_utime, __NR_utimes, __NR_futimesat,
                       __NR_utimensat})) {
    return examine_change(walker, file);
  }
  if (failure.is_call({__NR_truncate})) return check_may_open(walker, file, O_WRONLY);
  if (failure.is_call({__NR_inotify_add_watch})) return walker.check_access(file, R_OK);
  if (failure.is_call({__NR_readlink, __NR_readlinkat}) && failure.is(EINVAL) && file.type() != S_IFLNK)
    return error("why.not_a_link", {{"path", file.path}, {"type", type_name(file.type())}});
  return walker.check_writable_mount(file);
}

uint64_t at_flags_of(const Failure& failure) {
  for (const syscalls::Parameter& parameter : failure.call.signature()->parameters) {
    const syscalls::Constants* kind = parameter.constants;
    if (kind != nullptr && (kind->name == "at" || kind->name == "faccess"))
      return failure.argument(parameter.name);
  }
  return 0;
}

Result<Path> path_argument(const Failure& failure, size_t number) {
  const size_t index = failure.plan.paths[number];
  // A descriptor before the path has the first slot.
  const bool is_second = number == 1 || failure.is_call({__NR_inotify_add_watch, __NR_fanotify_mark});
  Path path{.slot = is_second ? WEFT_SECOND_FILE : WEFT_FIRST_FILE, .may_be_empty = true};
  if (index == WEFT_NO_ARGUMENT || (failure.call.arguments[index] == 0 && !failure.is(EFAULT))) return path;
  std::optional<std::string> text = failure.text_at(index);
  if (!text && failure.is(EFAULT))
    return error("why.bad_address", {{"address", Hex{failure.call.arguments[index]}}});
  if (!text) return unknown_cause();
  return Path{*std::move(text), path.slot, (at_flags_of(failure) & AT_EMPTY_PATH) != 0};
}

}  // namespace

Result<void> examine_paths(Walker& walker) {
  const Failure& failure = walker.failure();
  if (failure.plan.paths[0] == WEFT_NO_ARGUMENT && !failure.is_call({__NR_fchdir, __NR_fchmod, __NR_fchown}))
    return {};
  const Path path = WEFT_TRY(path_argument(failure, 0));
  const bool follows_link =
      (at_flags_of(failure) & AT_SYMLINK_NOFOLLOW) == 0 &&
      !failure.is_call({__NR_lstat, __NR_lchown, __NR_readlink, __NR_readlinkat, __NR_lgetxattr,
                        __NR_lsetxattr, __NR_llistxattr, __NR_lremovexattr, __NR_name_to_handle_at});
  if (failure.is_call({__NR_open, __NR_openat, __NR_openat2, __NR_creat})) return examine_open(walker, path);
  if (failure.is_call({__NR_execve, __NR_execveat})) return examine_exec(walker, path, follows_link);
  if (failure.is_call({__NR_access, __NR_faccessat, __NR_faccessat2}))
    return examine_access(walker, path, follows_link);
  if (failure.is_call({__NR_mkdir, __NR_mkdirat})) return examine_creation(walker, path, true);
  if (failure.is_call({__NR_mknod, __NR_mknodat, __NR_symlink, __NR_symlinkat}))
    return examine_creation(walker, path, false);
  if (failure.is_call({__NR_rmdir, __NR_unlink, __NR_unlinkat}))
    return examine_removal(walker, path,
                           failure.is_call({__NR_rmdir}) || (at_flags_of(failure) & AT_REMOVEDIR) != 0);
  if (failure.is_call({__NR_rename, __NR_renameat, __NR_renameat2}))
    return examine_rename(walker, path, WEFT_TRY(path_argument(failure, 1)));
  if (failure.is_call({__NR_link, __NR_linkat}))
    return examine_link(walker, path, WEFT_TRY(path_argument(failure, 1)));
  return examine_file(walker, WEFT_TRY(walker.existing(path, follows_link)));
}

}  // namespace weft::why
