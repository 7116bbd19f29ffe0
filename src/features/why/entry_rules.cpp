// After filename_create(), may_delete(), do_renameat2() and do_linkat() in the kernel's fs/namei.c.
#include "features/why/entry_rules.h"

#include <linux/capability.h>
#include <sys/statvfs.h>

#include <cstdio>

#include "features/why/permission.h"

namespace weft::why {
namespace {

Result<void> check_space(Walker& walker, const Node& directory) {
  struct statvfs system {};
  if (!walker.failure().is(ENOSPC) || fstatvfs(directory.handle->get(), &system) != 0) return {};
  if (system.f_files == 0 || system.f_ffree != 0)
    return inferred(error("why.no_space", {{"path", directory.path}}));
  return walker.failure().seen_later(error("why.no_inodes", {{"path", directory.path},
                                                             {"mount", walker.mount_point_of(directory)},
                                                             {"value", amount(system.f_files + 1)},
                                                             {"limit", amount(system.f_files)}}));
}

Result<void> check_may_delete(Walker& walker, const Entry& entry, bool as_directory) {
  const Failure& failure = walker.failure();
  const Node victim = WEFT_TRY(walker.require_node(entry));
  const struct statx& directory = entry.parent.facts;
  WEFT_TRY(walker.check_access(entry.parent, W_OK | X_OK));
  WEFT_TRY(walker.check_not_append_only(entry.parent));
  if (failure.is(EPERM) && (directory.stx_mode & S_ISVTX) != 0 && walker.who.fsuid != victim.facts.stx_uid &&
      walker.who.fsuid != directory.stx_uid && !has_capability_over(walker.who, victim, CAP_FOWNER)) {
    return error("why.sticky_directory", {{"path", victim.path},
                                          {"directory", entry.parent.path},
                                          {"owner", victim.facts.stx_uid},
                                          {"uid", walker.who.fsuid}});
  }
  WEFT_TRY(walker.check_not_append_only(victim));
  if (failure.is(EPERM)) WEFT_TRY(walker.check_access(victim, W_OK));
  if (failure.is(ENOTDIR) && (as_directory || entry.has_trailing_slash))
    WEFT_TRY(walker.require_directory(victim));
  if (failure.is(EISDIR) && !as_directory && victim.type() == S_IFDIR) return is_a_directory(victim);
  if (failure.is(EBUSY) && victim.has_attribute(STATX_ATTR_MOUNT_ROOT))
    return error("why.mount_point", {{"path", victim.path}});
  return {};
}

// To read the directory would change its time of access.
Result<void> check_is_empty(const Failure& failure, const Node& node) {
  if (!failure.is(ENOTEMPTY) || node.type() != S_IFDIR) return {};
  return inferred(error("why.not_empty", {{"path", node.path}}));
}

Result<void> check_same_mount(Walker& walker, const Node& from, const Node& to) {
  if (!walker.failure().is(EXDEV) || from.facts.stx_mnt_id == to.facts.stx_mnt_id) return {};
  return error("why.different_mounts", {{"path", to.path},
                                        {"mount", walker.mount_point_of(to)},
                                        {"source", from.path},
                                        {"source_mount", walker.mount_point_of(from)}});
}

Result<Entry> new_entry(Walker& walker, const Path& path, bool is_directory) {
  const Failure& failure = walker.failure();
  Entry entry = WEFT_TRY(walker.to_parent(path));
  WEFT_TRY(walker.find(entry));
  if (entry.node && failure.is(EEXIST)) return already_exists(*entry.node);
  if (entry.node && failure.is(EADDRINUSE))
    return error("why.socket_path_exists", {{"path", entry.path}, {"type", type_name(entry.node->type())}});
  if (failure.is(ENOENT) && entry.has_trailing_slash && !is_directory)
    return error("why.trailing_slash", {{"path", path.text}});
  return entry;
}

bool is_safe_to_link(const weft_credentials& who, const Node& file) {
  const unsigned mode = file.facts.stx_mode;
  return file.type() == S_IFREG && (mode & S_ISUID) == 0 &&
         (mode & (S_ISGID | S_IXGRP)) != (S_ISGID | S_IXGRP) && !file.has_attribute(STATX_ATTR_IMMUTABLE) &&
         !find_denial(who, file, R_OK | W_OK);
}

}  // namespace

Error is_a_directory(const Node& node) { return error("why.is_a_directory", {{"path", node.path}}); }

Error already_exists(const Node& node) {
  return error("why.exists", {{"path", node.path}, {"type", type_name(node.type())}});
}

Result<void> check_may_create(Walker& walker, const Node& directory) {
  WEFT_TRY(walker.check_writable_mount(directory));
  WEFT_TRY(walker.check_access(directory, W_OK | X_OK));
  return check_space(walker, directory);
}

Result<void> examine_creation(Walker& walker, const Path& path, bool is_directory) {
  return check_may_create(walker, WEFT_TRY(new_entry(walker, path, is_directory)).parent);
}

Result<void> examine_removal(Walker& walker, const Path& path, bool as_directory) {
  Entry entry = WEFT_TRY(walker.to_parent(path));
  if (!entry.is_plain()) return error("why.not_a_name", {{"path", entry.path}});
  WEFT_TRY(walker.check_writable_mount(entry.parent));
  WEFT_TRY(walker.find(entry));
  WEFT_TRY(check_may_delete(walker, entry, as_directory));
  return check_is_empty(walker.failure(), *entry.node);
}

Result<void> examine_rename(Walker& walker, const Path& old_path, const Path& new_path) {
  const Failure& failure = walker.failure();
  const uint64_t flags = failure.argument("flags");
  Entry from = WEFT_TRY(walker.to_parent(old_path));
  Entry to = WEFT_TRY(walker.to_parent(new_path));
  WEFT_TRY(check_same_mount(walker, from.parent, to.parent));
  if (failure.is(EBUSY) && (!from.is_plain() || !to.is_plain()))
    return error("why.not_a_name", {{"path", from.is_plain() ? to.path : from.path}});
  WEFT_TRY(walker.check_writable_mount(from.parent));
  WEFT_TRY(walker.find(from));
  const Node source = WEFT_TRY(walker.require_node(from));
  WEFT_TRY(walker.find(to));
  if (failure.is(EEXIST) && (flags & RENAME_NOREPLACE) != 0 && to.node) return already_exists(*to.node);
  const bool exchanges = (flags & RENAME_EXCHANGE) != 0;
  const bool is_directory = source.type() == S_IFDIR;
  if (exchanges) WEFT_TRY(walker.require_node(to));
  if (failure.is(EINVAL) && is_directory && to.path.starts_with(from.path + "/"))
    return error("why.moves_into_itself", {{"path", to.path}, {"source", from.path}});
  WEFT_TRY(check_may_delete(walker, from, is_directory));
  WEFT_TRY(to.node ? check_may_delete(walker, to, exchanges ? to.node->type() == S_IFDIR : is_directory)
                   : check_may_create(walker, to.parent));
  // Its ".." must be rewritten.
  if (is_directory && !from.parent.is_same(to.parent)) WEFT_TRY(walker.check_access(source, W_OK));
  return to.node ? check_is_empty(failure, *to.node) : Result<void>();
}

Result<void> examine_link(Walker& walker, const Path& old_path, const Path& new_path) {
  const Failure& failure = walker.failure();
  const Node source =
      WEFT_TRY(walker.existing(old_path, (failure.argument("flags") & AT_SYMLINK_FOLLOW) != 0));
  const Entry to = WEFT_TRY(new_entry(walker, {new_path.text, new_path.slot}, false));
  WEFT_TRY(check_same_mount(walker, source, to.parent));
  if (failure.is(EPERM) && !is_safe_to_link(walker.who, source) && !acts_as_owner(walker.who, source) &&
      read_number("/proc/sys/fs/protected_hardlinks") > 0) {
    return error("why.protected_hard_link",
                 {{"path", source.path}, {"owner", source.facts.stx_uid}, {"uid", walker.who.fsuid}});
  }
  WEFT_TRY(check_may_create(walker, to.parent));
  if (!failure.is(EPERM)) return {};
  WEFT_TRY(walker.check_not_append_only(source));
  WEFT_TRY(walker.check_access(source, W_OK));
  return source.type() == S_IFDIR ? is_a_directory(source) : Result<void>();
}

}  // namespace weft::why
