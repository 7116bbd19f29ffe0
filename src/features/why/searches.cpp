#include "features/why/searches.h"

#include <algorithm>

#include "base/names.h"
#include "features/why/walker.h"
#include "syscalls/socket_address.h"

namespace weft::why {
namespace {

constexpr size_t kMostSearchingThreads = 4096;

constexpr std::pair<std::string_view, weft_routine> kSearchedPaths[] = {
    {"/etc/ld.so.*", WEFT_LIBRARY_SEARCH},     {"/etc/ld-musl-*", WEFT_LIBRARY_SEARCH},
    {"/usr/lib/locale/*", WEFT_LOCALE_SEARCH}, {"/usr/share/locale*/*", WEFT_LOCALE_SEARCH},
    {"/usr/lib*/gconv/*", WEFT_LOCALE_SEARCH}, {"/var/run/nscd/socket", WEFT_FEATURE_TEST},
    {"/sys/fs/selinux", WEFT_FEATURE_TEST},    {"/selinux", WEFT_FEATURE_TEST},
    {"/etc/selinux/config", WEFT_FEATURE_TEST}};

struct SplitPath {
  std::string directory;
  std::string name;
};

std::string sought_path(const Failure& failure) {
  if (failure.is_call({__NR_connect}))
    return syscalls::socket_address_text(as_bytes(failure.content("addr").bytes));
  const bool looks = failure.is_call({__NR_open, __NR_openat, __NR_access, __NR_faccessat, __NR_faccessat2,
                                      __NR_stat, __NR_newfstatat, __NR_statx, __NR_statfs, __NR_execve});
  const bool creates =
      failure.is_call({__NR_open, __NR_openat}) && (failure.argument("flags") & O_CREAT) != 0;
  return looks && !creates ? failure.text_at(failure.plan.paths[0]).value_or("") : "";
}

SplitPath split_path(const std::string& path) {
  const size_t slash = path.rfind('/');
  return {path.substr(0, slash == std::string::npos ? 0 : slash), path.substr(slash + 1)};
}

}  // namespace

Searches::Searches() {
  const char* path = getenv("PATH");
  for (const std::string_view directory : split(path != nullptr ? path : "/bin:/usr/bin", ":")) {
    command_path_.emplace_back(directory);
  }
}

weft_routine Searches::routine_of(const Failure& failure) {
  const std::string path = failure.is(ENOENT) ? sought_path(failure) : "";
  if (path.empty()) return WEFT_NOT_ROUTINE;
  for (const auto& [pattern, routine] : kSearchedPaths) {
    if (wildcard_matches(pattern, path)) return routine;
  }
  // After each miss, the loader asks whether the directory exists.
  const auto last = library_directories_.extract(failure.tid());
  if (last && (path == last.mapped() || path == last.mapped() + "/")) return WEFT_LIBRARY_SEARCH;
  const auto [directory, name] = split_path(path);
  if (!failure.is_call({__NR_open, __NR_openat}) ||
      !(wildcard_matches("lib*.so", name) || wildcard_matches("lib*.so.*", name)))
    return WEFT_NOT_ROUTINE;
  // The loader tries these last, so the library is nowhere.
  if (directory == "/usr/lib" || directory == "/usr/lib64") return WEFT_NOT_ROUTINE;
  if (library_directories_.size() >= kMostSearchingThreads) library_directories_.clear();
  library_directories_[failure.tid()] = directory;
  return WEFT_LIBRARY_SEARCH;
}

bool Searches::is_in_command_path(const Failure& failure) const {
  return std::ranges::find(command_path_, split_path(sought_path(failure)).directory) != command_path_.end();
}

bool Searches::is_step_to_command(Failure& failure, Views& views) {
  const SplitPath missed = split_path(sought_path(failure));
  if (unfound_command_ == std::pair(failure.tid(), missed.name)) return true;
  for (auto later = std::ranges::find(command_path_, missed.directory); later != command_path_.end();
       ++later) {
    if (*later != missed.directory && Walker(failure, views).existing({*later + "/" + missed.name}, true))
      return true;
  }
  unfound_command_ = {failure.tid(), missed.name};
  return false;
}

}  // namespace weft::why
