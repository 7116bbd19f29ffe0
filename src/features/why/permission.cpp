// After generic_permission() in the kernel's fs/namei.c and posix_acl_permission() in fs/posix_acl.c.
#include "features/why/permission.h"

#include <fmt/format.h>
#include <linux/capability.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/xattr.h>

#include <algorithm>

namespace weft::why {
namespace {

using AclEntry = posix_acl_xattr_entry;

bool is_mapped(const weft_id_map& map, uint32_t id) {
  return map.count > WEFT_MOST_ID_RANGES ||
         std::any_of(map.ranges, map.ranges + map.count,
                     [&](const auto& range) { return id - range.first < range.count; });
}

std::string letters(unsigned bits) {
  return {(bits & R_OK) != 0 ? 'r' : '-', (bits & W_OK) != 0 ? 'w' : '-', (bits & X_OK) != 0 ? 'x' : '-'};
}

std::vector<AclEntry> read_acl(const Node& file) {
  constexpr size_t kLargestAttribute = 1 << 16;
  const auto read = [&](Bytes& bytes) {
    return getxattr(file.own_path().c_str(), "system.posix_acl_access", bytes.data(), bytes.size());
  };
  Bytes bytes;
  std::vector<AclEntry> entries;
  if (read(bytes) <= 0) return entries;
  bytes.resize(kLargestAttribute);
  bytes.resize(static_cast<size_t>(std::max<ssize_t>(read(bytes), 0)));
  for (size_t at = sizeof(posix_acl_xattr_header); const auto entry = read_at<AclEntry>(bytes, at);
       at += sizeof *entry) {
    entries.push_back(*entry);
  }
  return entries;
}

// The entry that decides. Of the thread's groups, any that grants all will do.
std::optional<AclEntry> deciding_entry(const weft_credentials& who, const Node& file,
                                       const std::vector<AclEntry>& acl, unsigned wanted) {
  std::optional<AclEntry> refusing_group;
  for (const AclEntry& entry : acl) {
    if (entry.e_tag == ACL_USER && entry.e_id == who.fsuid) return entry;
    if (entry.e_tag != ACL_GROUP && entry.e_tag != ACL_GROUP_OBJ) continue;
    if (!is_in_group(who, entry.e_tag == ACL_GROUP ? entry.e_id : file.facts.stx_gid)) continue;
    if ((wanted & ~unsigned{entry.e_perm}) == 0) return entry;
    refusing_group = entry;
  }
  return refusing_group;
}

// With an ACL, the mode's bits for the group are its mask.
std::optional<Error> denial_by_acl(const weft_credentials& who, const Node& file, AclEntry entry,
                                   unsigned wanted) {
  const unsigned mask = file.facts.stx_mode >> 3 & 7;
  if ((wanted & ~(entry.e_perm & mask)) == 0) return std::nullopt;
  Error cause = (wanted & ~unsigned{entry.e_perm}) != 0 ? error("why.acl_entry")
                                                        : error("why.acl_mask", {{"mask", letters(mask)}});
  const std::string id = entry.e_tag == ACL_GROUP_OBJ ? "" : std::to_string(entry.e_id);
  cause.fields.insert(cause.fields.begin(),
                      {{"path", file.path},
                       {"uid", who.fsuid},
                       {"wanted", letters(wanted)},
                       {"entry", fmt::format("{}:{}:{}", entry.e_tag == ACL_USER ? "user" : "group", id,
                                             letters(entry.e_perm))}});
  return cause;
}

Error cause_of_missing(unsigned bits, const Node& file) {
  const bool is_directory = file.type() == S_IFDIR;
  if ((bits & X_OK) != 0 && is_directory) return error("why.no_search_permission");
  if ((bits & R_OK) != 0) return error("why.no_read_permission");
  if ((bits & W_OK) != 0)
    return is_directory ? error("why.directory_not_writable") : error("why.no_write_permission");
  return (file.facts.stx_mode & 0111) == 0 ? error("why.no_execute_bit") : error("why.no_execute_permission");
}

std::optional<Error> denial_by_file(const weft_credentials& who, const Node& file, unsigned wanted) {
  const unsigned mode = file.facts.stx_mode;
  const bool is_owner = who.fsuid == file.facts.stx_uid;
  if (!is_owner && (mode & S_IRWXG) != 0) {
    const std::optional<AclEntry> entry = deciding_entry(who, file, read_acl(file), wanted);
    if (entry) return denial_by_acl(who, file, *entry, wanted);
  }
  const bool is_member = is_in_group(who, file.facts.stx_gid);
  const unsigned missing = wanted & ~(mode >> (is_owner ? 6 : is_member ? 3 : 0));
  if (missing == 0) return std::nullopt;
  Error cause = cause_of_missing(missing, file);
  cause.fields = {{"path", file.path},
                  {"uid", who.fsuid},
                  {"mode", fmt::format("{:04o}", mode & 07777)},
                  {"owner", file.facts.stx_uid},
                  {"group", file.facts.stx_gid},
                  {"class", is_owner    ? "owner"
                            : is_member ? "group"
                                        : "others"}};
  return cause;
}

bool is_overridden(const weft_credentials& who, const Node& file, unsigned wanted) {
  const bool is_directory = file.type() == S_IFDIR;
  const bool only_looks = is_directory ? (wanted & W_OK) == 0 : wanted == R_OK;
  if (only_looks && has_capability_over(who, file, CAP_DAC_READ_SEARCH)) return true;
  return (is_directory || (wanted & X_OK) == 0 || (file.facts.stx_mode & 0111) != 0) &&
         has_capability_over(who, file, CAP_DAC_OVERRIDE);
}

}  // namespace

bool is_in_group(const weft_credentials& who, uint32_t group) {
  const std::span known(who.groups, std::min<size_t>(who.group_count, WEFT_MOST_GROUPS));
  return who.fsgid == group || std::ranges::find(known, group) != known.end();
}

bool has_capability_over(const weft_credentials& who, const Node& file, int capability) {
  return (who.effective_capabilities >> capability & 1U) != 0 && is_mapped(who.uid_map, file.facts.stx_uid) &&
         is_mapped(who.gid_map, file.facts.stx_gid);
}

bool acts_as_owner(const weft_credentials& who, const Node& file) {
  return who.fsuid == file.facts.stx_uid ||
         ((who.effective_capabilities >> CAP_FOWNER & 1U) != 0 && is_mapped(who.uid_map, file.facts.stx_uid));
}

std::optional<Error> find_denial(const weft_credentials& who, const Node& file, unsigned wanted) {
  if (is_overridden(who, file, wanted)) return std::nullopt;
  std::optional<Error> cause = denial_by_file(who, file, wanted);
  return cause && who.group_count > WEFT_MOST_GROUPS ? inferred(*cause) : cause;
}

}  // namespace weft::why
