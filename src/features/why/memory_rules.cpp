// After do_mmap() and may_expand_vm() in the kernel's mm/mmap.c, and mm/mlock.c.
#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/address.h"
#include "features/why/rules.h"
#include "features/why/walker.h"

namespace weft::why {
namespace {

constexpr uint64_t kAddressSpace = (uint64_t{1} << 47) - kPageSize;

uint64_t pages_in(uint64_t bytes) { return bytes / kPageSize + (bytes % kPageSize != 0 ? 1 : 0); }

Result<void> check_alignment(const Failure& failure, std::string_view name) {
  const uint64_t value = failure.argument(name);
  if (!failure.is(EINVAL) || value % kPageSize == 0) return {};
  return error("why.not_page_aligned", {{"argument", name}, {"value", amount(value)}, {"limit", kPageSize}});
}

// Gives `cause` with its numbers if the pages are more than the limit allows.
Result<void> check_pages(const Failure& failure, int resource, uint64_t used, uint64_t added, Error cause) {
  const uint64_t limit = failure.soft_limit(resource);
  if (used + added <= limit / kPageSize) return {};
  cause.fields.emplace_back("value", amount(std::min(used + added, UINT64_MAX / kPageSize) * kPageSize));
  cause.fields.emplace_back("limit", amount(limit));
  return cause;
}

Result<void> check_locking(const Failure& failure, uint64_t used, uint64_t added) {
  if (failure.has_everywhere(CAP_IPC_LOCK)) return {};
  return check_pages(failure, RLIMIT_MEMLOCK, used, added, error("why.locked_memory_limit"));
}

// A new mapping is refused above the limit, and the split of one already at it.
Result<void> check_mapping_count(const Failure& failure, bool splits) {
  const int64_t limit = read_number("/proc/sys/vm/max_map_count").value_or(INT64_MAX);
  const int64_t count = failure.scene.mappings;
  if (count + (splits ? 1 : 0) <= limit) return {};
  return error("why.too_many_mappings", {{"value", count + 1}, {"limit", limit}});
}

Result<void> check_commitment(uint64_t bytes) {
  enum : uint8_t { kGuess, kAlways, kNever };
  const Result<std::string> memory = read_file("/proc/meminfo");
  const std::optional<int64_t> policy = read_number("/proc/sys/vm/overcommit_memory");
  if (!memory || policy == kAlways) return {};
  const auto bytes_at = [&](std::string_view key) { return number_in(value_in(*memory, key)) * 1024; };
  if (policy == kNever) {
    return inferred(error("why.commit_limit", {{"value", amount(bytes_at("Committed_AS:") + bytes)},
                                               {"limit", bytes_at("CommitLimit:")}}));
  }
  const uint64_t limit = bytes_at("MemTotal:") + bytes_at("SwapTotal:");
  return bytes > limit ? error("why.more_than_memory", {{"value", amount(bytes)}, {"limit", limit}})
                       : Result<void>();
}

Result<void> check_room(const Failure& failure, uint64_t length, bool is_data, bool is_accounted) {
  WEFT_TRY(check_mapping_count(failure, false));
  if (length > kAddressSpace)
    return error("why.more_than_address_space", {{"value", amount(length)}, {"limit", kAddressSpace}});
  const weft_scene& scene = failure.scene;
  WEFT_TRY(check_pages(failure, RLIMIT_AS, scene.mapped_pages, pages_in(length),
                       error("why.address_space_limit")));
  if (is_data)
    WEFT_TRY(check_pages(failure, RLIMIT_DATA, scene.data_pages, pages_in(length), error("why.data_limit")));
  return is_accounted ? check_commitment(length) : Result<void>();
}

Result<void> check_mapped_file(const Failure& failure, uint64_t protection, bool is_shared) {
  const weft_file& file = failure.scene.files[WEFT_FIRST_FILE];
  if (file.state != WEFT_FILE_OPEN) return {};
  const uint32_t access = file.open_flags & O_ACCMODE;
  Error cause;
  if (failure.is(EACCES) && is_shared && (protection & PROT_WRITE) != 0 && access == O_RDONLY) {
    cause = error("why.shared_write_of_read_only");
  } else if (failure.is(EACCES) && access == O_WRONLY) {
    cause = error("why.not_open_for_reading");
  } else if (failure.is(EPERM) && (protection & PROT_EXEC) != 0 && file.is_on_noexec_mount != 0) {
    cause = error("why.noexec_mount");
  } else if (failure.is(ENODEV)) {
    cause = error("why.cannot_be_mapped", {{"type", type_name(file.mode)}});
  } else {
    return {};
  }
  cause.fields.emplace_back("descriptor", static_cast<int32_t>(failure.argument("fd")));
  cause.fields.emplace_back("path", failure.name_of(WEFT_FIRST_FILE));
  return cause;
}

Result<void> check_fixed_address(const Failure& failure, uint64_t address, uint64_t length) {
  WEFT_TRY(check_alignment(failure, "addr"));
  if (failure.is(EEXIST))
    return inferred(error("why.range_is_mapped", {{"address", Hex{address}}, {"length", amount(length)}}));
  const int64_t lowest = read_number("/proc/sys/vm/mmap_min_addr").value_or(0);
  if (failure.is(EPERM) && amount(address) < lowest && !failure.has_everywhere(CAP_SYS_RAWIO))
    return error("why.address_too_low", {{"value", address}, {"limit", lowest}});
  return {};
}

Result<void> examine_mmap(const Failure& failure) {
  const uint64_t length = failure.argument("length");
  const uint64_t protection = failure.argument("prot");
  const uint64_t flags = failure.argument("flags");
  const uint64_t type = flags & MAP_TYPE;
  const bool is_anonymous = (flags & MAP_ANONYMOUS) != 0;
  const bool is_data = type == MAP_PRIVATE && (protection & PROT_WRITE) != 0;
  WEFT_TRY(check_alignment(failure, "offset"));
  if (failure.is(EINVAL) && length == 0) return error("why.zero_length", {{"value", 0}, {"limit", 1}});
  if ((flags & (MAP_FIXED | MAP_FIXED_NOREPLACE)) != 0)
    WEFT_TRY(check_fixed_address(failure, failure.argument("addr"), length));
  if (failure.is(EAGAIN) ||
      (failure.is(EPERM) && (flags & MAP_LOCKED) != 0 && failure.soft_limit(RLIMIT_MEMLOCK) == 0))
    WEFT_TRY(check_locking(failure, failure.scene.locked_pages, pages_in(length)));
  if (failure.is(EINVAL) && (type == 0 || type > MAP_SHARED_VALIDATE)) return error("why.no_mapping_type");
  if (!is_anonymous) WEFT_TRY(check_mapped_file(failure, protection, type != MAP_PRIVATE));
  if (!failure.is(ENOMEM)) return {};
  const bool is_huge = (flags & MAP_HUGETLB) != 0;
  WEFT_TRY(check_room(
      failure, length, is_data && (flags & MAP_GROWSDOWN) == 0,
      !is_huge && (flags & MAP_NORESERVE) == 0 && (is_data || (is_anonymous && type != MAP_PRIVATE))));
  return is_huge ? inferred(error("why.no_huge_pages", {{"length", amount(length)}})) : Result<void>();
}

}  // namespace

Result<void> examine_memory(const Failure& failure) {
  const weft_scene& scene = failure.scene;
  if (failure.is_call({__NR_mmap})) return examine_mmap(failure);
  if (failure.is_call({__NR_munmap, __NR_mprotect, __NR_msync, __NR_madvise})) {
    WEFT_TRY(check_alignment(failure, "addr"));
    return failure.is(ENOMEM) ? check_mapping_count(failure, true) : Result<void>();
  }
  if (failure.is_call({__NR_mremap}) && failure.is(ENOMEM) &&
      failure.argument("new_size") > failure.argument("old_size"))
    return check_room(failure, failure.argument("new_size") - failure.argument("old_size"), false, false);
  if (!failure.is(ENOMEM) && !failure.is(EPERM)) return {};
  if (failure.is_call({__NR_mlockall})) return check_locking(failure, 0, scene.mapped_pages);
  if (!failure.is_call({__NR_mlock, __NR_mlock2})) return {};
  return check_locking(failure, scene.locked_pages,
                       pages_in(failure.argument("length") + failure.argument("addr") % kPageSize));
}

}  // namespace weft::why
