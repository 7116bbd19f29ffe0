#include "features/why/file_locks.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>

#include <algorithm>
#include <filesystem>

#include "base/clock.h"
#include "base/descriptor.h"
#include "process/proc_files.h"

namespace weft::why {
namespace {

// "1: POSIX ADVISORY WRITE 42 fe:01:9000 0 EOF". One that is only waited for has "->" after its number.
std::optional<FileLock> parse_lock(std::string_view line) {
  const std::vector<std::string_view> words = split(line);
  if (words.size() != 8) return std::nullopt;
  return FileLock{std::string(words[1]),
                  words[3] == "WRITE",
                  words[4].starts_with('-') ? -1 : static_cast<int32_t>(number_in(words[4])),
                  std::string(words[5]),
                  amount(number_in(words[6])),
                  words[7] == "EOF" ? INT64_MAX : amount(number_in(words[7]))};
}

// A file system's own device, which `stat` does not always give, is in the table of mounts.
std::optional<std::string> device_of_mount(int32_t tid, uint32_t mount) {
  for (const std::string& path :
       {process::proc_path(tid, "mountinfo"), std::string("/proc/self/mountinfo")}) {
    const Result<std::string> table = read_file(path);
    for (const std::string_view line : split(table ? std::string_view(*table) : "", "\n")) {
      const std::vector<std::string_view> words = split(line, " :");
      if (words.size() > 3 && number_in(words[0]) == mount)
        return fmt::format("{:02x}:{:02x}", number_in(words[2]), number_in(words[3]));
    }
  }
  return std::nullopt;
}

int64_t saturated_sum(int64_t left, int64_t right) {
  int64_t sum = 0;
  return __builtin_add_overflow(left, right, &sum) ? INT64_MAX : sum;
}

// What the call asked for, if it failed for a lock.
std::optional<FileLock> wanted_lock(const Failure& failure) {
  const int command = failure.call.int_argument(1);
  if (failure.is_call({__NR_flock}) && failure.is(EAGAIN)) return FileLock{"FLOCK", (command & LOCK_EX) != 0};
  const bool is_refused = (command == F_SETLK || command == F_OFD_SETLK) && failure.is(EAGAIN);
  if (!failure.is_call({__NR_fcntl}) || !(is_refused || (command == F_SETLKW && failure.is(EDEADLK))))
    return std::nullopt;
  const auto request = failure.content("arg").as<struct flock>();
  if (!request) return std::nullopt;
  const weft_file& file = failure.scene.files[WEFT_FIRST_FILE];
  const int64_t base = request->l_whence == SEEK_CUR   ? file.position
                       : request->l_whence == SEEK_END ? file.size
                                                       : 0;
  const int64_t start = saturated_sum(base, request->l_start);
  const int64_t end = saturated_sum(start, request->l_len);
  return FileLock{.kind = command == F_OFD_SETLK ? "OFDLCK" : "POSIX",
                  .is_exclusive = request->l_type == F_WRLCK,
                  .pid = failure.head.call.pid,
                  .first_byte = std::min(start, end),
                  .last_byte = request->l_len == 0 ? INT64_MAX : std::max(start, end) - 1};
}

bool conflict(const FileLock& wanted, const FileLock& held) {
  const bool is_same_family =
      wanted.kind == "FLOCK" ? held.kind == "FLOCK" : held.kind == "POSIX" || held.kind == "OFDLCK";
  const bool is_own = wanted.kind == "POSIX" && held.kind == "POSIX" && wanted.pid == held.pid;
  return is_same_family && !is_own && (wanted.is_exclusive || held.is_exclusive) &&
         wanted.first_byte <= held.last_byte && held.first_byte <= wanted.last_byte;
}

// Each descriptor's information lists the locks that its open file has.
bool has_descriptor_with(int32_t pid, const FileLock& lock) {
  constexpr std::string_view kKey = "lock:";
  std::error_code failure;
  for (std::filesystem::directory_iterator entry(process::proc_path(pid, "fdinfo"), failure), end;
       !failure && entry != end; entry.increment(failure)) {
    const Result<std::string> text = read_file(entry->path());
    for (const std::string_view line : split(text ? std::string_view(*text) : "", "\n")) {
      if (line.starts_with(kKey) && parse_lock(line.substr(kKey.size())) == lock) return true;
    }
  }
  return false;
}

void describe_lock(Error& cause, const FileLock& lock, int32_t holder) {
  cause.fields.emplace_back("lock", lock.kind == "FLOCK" ? "flock" : lock.kind == "POSIX" ? "POSIX" : "OFD");
  cause.fields.emplace_back("access", lock.is_exclusive ? "exclusive" : "shared");
  if (lock.first_byte != 0 || lock.last_byte != INT64_MAX) {
    cause.fields.emplace_back("first_byte", lock.first_byte);
    if (lock.last_byte != INT64_MAX) cause.fields.emplace_back("last_byte", lock.last_byte);
  }
  if (holder <= 0) return;
  cause.fields.emplace_back("holder", holder);
  cause.fields.emplace_back("holder_name", process::read_status(holder).value_or(process::TaskStatus{}).name);
}

}  // namespace

void FileLocks::read_table(const Failure& failure) {
  if (read_ns_ > failure.head.call.time_ns) return;
  read_ns_ = monotonic_ns();
  table_.clear();
  holders_.clear();
  const Result<std::string> text = read_file("/proc/locks");
  for (const std::string_view line : split(text ? std::string_view(*text) : "", "\n")) {
    if (std::optional<FileLock> lock = parse_lock(line)) table_.push_back(std::move(*lock));
  }
}

// All but a POSIX lock belong to an open file, which outlives the process that locked it.
const std::vector<int32_t>& FileLocks::holders_of(const FileLock& lock) {
  const auto [entry, is_new] = holders_.try_emplace(lock);
  std::vector<int32_t>& holders = entry->second;
  if (!is_new) return holders;
  if (lock.kind == "POSIX" || (lock.pid > 0 && has_descriptor_with(lock.pid, lock)))
    return holders = {lock.pid};
  for (const int32_t pid : process::list_processes()) {
    if (has_descriptor_with(pid, lock)) holders.push_back(pid);
  }
  return holders;
}

Result<void> FileLocks::examine(const Failure& failure) {
  if (failure.is_call({__NR_open, __NR_openat}) && failure.is(EAGAIN) &&
      (failure.argument("flags") & O_NONBLOCK) != 0)
    return inferred(
        error("why.file_leased", {{"path", failure.text_at(failure.plan.paths[0]).value_or("")}}));
  const std::optional<FileLock> wanted = wanted_lock(failure);
  if (!wanted) return {};
  const weft_file& file = failure.scene.files[WEFT_FIRST_FILE];
  const std::optional<std::string> device = device_of_mount(failure.tid(), file.mount);
  const std::string name = fmt::format("{}:{}", device.value_or(""), file.inode);
  read_table(failure);

  // The caller's own lock may be the one that it wanted to change, so another's is the better answer.
  const FileLock* found = nullptr;
  int32_t holder = 0;
  for (const FileLock& lock : table_) {
    if (!lock.file.ends_with(name) || !conflict(*wanted, lock)) continue;
    const std::vector<int32_t>& holders = holders_of(lock);
    const auto other =
        std::ranges::find_if(holders, [&](int32_t pid) { return pid != failure.head.call.pid; });
    found = &lock;
    holder = other != holders.end() ? *other : holders.empty() ? 0 : holders.front();
    if (holder != failure.head.call.pid) break;
  }
  Error cause = error("why.file_locked", {{"path", failure.name_of(WEFT_FIRST_FILE)}});
  if (failure.is(EDEADLK)) cause = error("why.lock_deadlock", {{"path", failure.name_of(WEFT_FIRST_FILE)}});
  if (found == nullptr) return inferred(cause);
  describe_lock(cause, *found, holder);
  return device ? failure.seen_later(cause) : inferred(cause);
}

}  // namespace weft::why
