#include "symbols/elf/debug_server.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <fmt/format.h>
#include <unistd.h>

#include <atomic>
#include <map>
#include <memory>
#include <mutex>

#include "base/activity.h"
#include "base/clock.h"

namespace weft::symbols {
namespace {

// A server that sends less than this in that time is given up.
constexpr uint64_t kPatienceNs = 10'000'000'000;
constexpr long kLeastBytes = 100'000;
constexpr size_t kMostReportsOfAKind = 3;

std::atomic<bool> downloads_are_stopped = false;

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool has_servers() { return variable("DEBUGINFOD_URLS").find_first_not_of(' ') != std::string_view::npos; }

// It brings curl and thirty more libraries, which would slow every start.
struct ClientLibrary {
  template <typename Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(handle != nullptr ? dlsym(handle, name) : nullptr);
  }

  void* handle = dlopen("libdebuginfod.so.1", RTLD_NOW);
  decltype(debuginfod_begin)* begin = find<decltype(debuginfod_begin)>("debuginfod_begin");
  decltype(debuginfod_end)* end = find<decltype(debuginfod_end)>("debuginfod_end");
  decltype(debuginfod_set_progressfn)* set_progress =
      find<decltype(debuginfod_set_progressfn)>("debuginfod_set_progressfn");
  decltype(debuginfod_find_debuginfo)* find_file =
      find<decltype(debuginfod_find_debuginfo)>("debuginfod_find_debuginfo");
};

struct Download {
  Activity activity;
  uint64_t since_ns = monotonic_ns();
  long bytes_then = 0;
  bool is_too_slow = false;
};

thread_local Download* current_download = nullptr;

// While the whole is unknown, `done` counts rounds of waiting.
int on_progress(debuginfod_client* /*client*/, long done, long whole) {
  Download& download = *current_download;
  if (whole > 0) download.activity.set_share(static_cast<uint64_t>(done), static_cast<uint64_t>(whole));
  if (done - download.bytes_then >= kLeastBytes) {
    download.since_ns = monotonic_ns();
    download.bytes_then = done;
  }
  download.is_too_slow = monotonic_ns() - download.since_ns > kPatienceNs;
  return download.is_too_slow ? 1 : 0;
}

// Where debuginfod-client-config(7) says.
std::optional<std::string> find_in_cache(ByteView build_id) {
  const auto under = [](const char* name, std::string_view rest) {
    return variable(name).empty() ? std::string() : fmt::format("{}{}", variable(name), rest);
  };
  for (const std::string& cache :
       {under("DEBUGINFOD_CACHE_PATH", ""), under("HOME", "/.debuginfod_client_cache"),
        under("XDG_CACHE_HOME", "/debuginfod_client"), under("HOME", "/.cache/debuginfod_client")}) {
    std::string path = fmt::format("{}/{:02x}/debuginfo", cache, fmt::join(build_id, ""));
    if (!cache.empty() && access(path.c_str(), R_OK) == 0) return path;
  }
  return std::nullopt;
}

Result<std::string> download_file(ByteView build_id, const std::string& module) {
  static const ClientLibrary kLibrary;
  if (kLibrary.find_file == nullptr) return error("symbols.no_client_library");
  const std::unique_ptr<debuginfod_client, decltype(kLibrary.end)> client(kLibrary.begin(), kLibrary.end);
  if (!client) return system_error("debuginfod_begin");
  Download download{Activity("downloading debug information")};
  current_download = &download;
  kLibrary.set_progress(client.get(), on_progress);
  char* path = nullptr;
  const int file =
      kLibrary.find_file(client.get(), build_id.data(), static_cast<int>(build_id.size()), &path);
  current_download = nullptr;
  const std::unique_ptr<char, decltype(&free)> owner(path, free);
  if (file >= 0 && close(file) == 0) return std::string(path);
  if (file == -ENOENT && !download.is_too_slow) return error("symbols.not_on_server", {{"module", module}});
  return error("symbols.server_failed",
               {{"module", module}, {"errno", Errno{download.is_too_slow ? ETIMEDOUT : -file}}});
}

struct Reports {
  std::mutex mutex;
  std::function<void(const Error&)> notify;
  std::map<std::string, size_t> counts;
};

Reports& reports() {
  static Reports kept;
  return kept;
}

}  // namespace

std::optional<std::string> fetch_debug_file(ByteView build_id, const std::string& module) {
  static std::atomic<bool> has_failed = false;
  if (build_id.empty() || !has_servers()) return std::nullopt;
  if (downloads_are_stopped || has_failed) {
    std::optional<std::string> cached = find_in_cache(build_id);
    if (!cached && !has_failed) report_debug_file(error("symbols.not_downloaded", {{"module", module}}));
    return cached;
  }
  Result<std::string> path = download_file(build_id, module);
  if (path) return std::move(*path);
  has_failed = path.error().name != "symbols.not_on_server";
  report_debug_file(path.error());
  return std::nullopt;
}

void stop_downloads() { downloads_are_stopped = true; }
bool may_download() { return has_servers() && !downloads_are_stopped; }

void report_debug_files_to(std::function<void(const Error&)> notify) { reports().notify = std::move(notify); }

void report_debug_file(const Error& notice) {
  const std::lock_guard lock(reports().mutex);
  if (reports().notify && ++reports().counts[notice.name] <= kMostReportsOfAKind) reports().notify(notice);
}

}  // namespace weft::symbols
