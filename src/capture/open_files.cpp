#include "capture/open_files.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/syscall.h>

#include <filesystem>
#include <sstream>

#include "base/clock.h"
#include "base/descriptor.h"
#include "process/proc_files.h"
#include "syscalls/socket_address.h"

namespace weft::capture {
namespace {

// The tables of sockets can be long, so reading them may take only this share of the time.
constexpr uint64_t kSocketReadShare = 20;
constexpr size_t kMostRemembered = 1 << 20;
constexpr int kSocketTypeMask = 0xf;

std::string link_in_proc(int32_t tid, const std::string& file) {
  std::error_code failure;
  return std::filesystem::read_symlink(process::proc_path(tid, file), failure);
}

bool closes_on_exec(int32_t tid, int32_t number) {
  constexpr std::string_view kLabel = "flags:";
  const Result<std::string> text = read_file(process::proc_path(tid, "fdinfo/" + std::to_string(number)));
  const size_t start = text ? text->find(kLabel) : std::string::npos;
  return start != std::string::npos &&
         (std::strtoul(text->c_str() + start + kLabel.size(), nullptr, 8) & O_CLOEXEC) != 0;
}

// From "0100007F:0050": the host's words as they lie in memory, and the port. Empty for port 0.
std::string internet_address(const std::string& text) {
  const size_t colon = text.find(':');
  if (colon != 8 && colon != 32) return "";
  const uint16_t port = htons(static_cast<uint16_t>(std::strtoul(text.c_str() + colon + 1, nullptr, 16)));
  if (port == 0) return "";
  const auto word = [&](size_t index) {
    return static_cast<uint32_t>(std::strtoul(text.substr(index * 8, 8).c_str(), nullptr, 16));
  };
  if (colon == 8) return syscalls::socket_address_text(bytes_of(sockaddr_in{AF_INET, port, {word(0)}}));
  sockaddr_in6 address{AF_INET6, port};
  for (size_t index = 0; index < 4; index++) address.sin6_addr.s6_addr32[index] = word(index);
  return syscalls::socket_address_text(bytes_of(address));
}

}  // namespace

OpenFile OpenFile::socket(std::string kind, std::string local, std::string peer) {
  std::string name =
      kind + (local.empty() && peer.empty() ? "" : ":") + local + (peer.empty() ? "" : "->") + peer;
  return {std::move(name), std::move(kind), std::move(local), std::move(peer)};
}

std::string socket_kind(int domain, int type) {
  if (domain == AF_UNIX) return "unix";
  if (domain == AF_NETLINK) return "netlink";
  if (domain != AF_INET && domain != AF_INET6) return "socket";
  type &= kSocketTypeMask;
  return type == SOCK_STREAM ? "tcp" : type == SOCK_DGRAM ? "udp" : "socket";
}

std::string_view anonymous_file_name(uint32_t call_number) {
  switch (call_number) {
    case SYS_epoll_create:
    case SYS_epoll_create1:
      return "anon_inode:[eventpoll]";
    case SYS_eventfd:
    case SYS_eventfd2:
      return "anon_inode:[eventfd]";
    case SYS_signalfd:
    case SYS_signalfd4:
      return "anon_inode:[signalfd]";
    case SYS_inotify_init:
    case SYS_inotify_init1:
      return "anon_inode:inotify";
    case SYS_timerfd_create:
      return "anon_inode:[timerfd]";
    case SYS_pidfd_open:
      return "anon_inode:[pidfd]";
    case SYS_io_uring_setup:
      return "anon_inode:[io_uring]";
    case SYS_perf_event_open:
      return "anon_inode:[perf_event]";
    default:
      return "";
  }
}

std::string joined_path(std::string_view base, std::string_view path) {
  std::string joined(path.starts_with('/') ? "/" : base);
  bool is_at_start = joined.starts_with('/');
  while (!path.empty()) {
    const std::string_view part = path.substr(0, path.find('/'));
    path.remove_prefix(std::min(path.size(), part.size() + 1));
    if (part.empty() || part == ".") continue;
    is_at_start &= part == ".." && !joined.ends_with("/..");
    if (is_at_start) {
      joined.resize(std::max<size_t>(joined.rfind('/'), 1));
      continue;
    }
    if (!joined.empty() && !joined.ends_with('/')) joined += '/';
    joined += part;
  }
  return joined;
}

std::vector<int32_t> ProcFiles::numbers_of(int32_t tid) {
  std::vector<int32_t> numbers = {AT_FDCWD};
  std::error_code failure;
  for (std::filesystem::directory_iterator entry(process::proc_path(tid, "fd"), failure), end;
       !failure && entry != end; entry.increment(failure)) {
    numbers.push_back(std::atoi(entry->path().filename().c_str()));
  }
  return numbers;
}

std::optional<ProcFiles::Found> ProcFiles::look_up(int32_t tid, int32_t number) {
  std::string link = link_in_proc(tid, number == AT_FDCWD ? "cwd" : "fd/" + std::to_string(number));
  if (link.empty()) return std::nullopt;
  const std::optional<OpenFile> socket = link.starts_with("socket:") ? find_socket(tid, link) : std::nullopt;
  return Found{socket.value_or(OpenFile{link}), number != AT_FDCWD && closes_on_exec(tid, number)};
}

std::optional<OpenFile> ProcFiles::find_socket(int32_t tid, const std::string& link) {
  if (!sockets_.contains(link)) {
    uint64_t& next_read_ns = next_read_ns_[link_in_proc(tid, "ns/net")];
    const uint64_t start_ns = monotonic_ns();
    if (start_ns < next_read_ns) return std::nullopt;
    if (sockets_.size() > kMostRemembered) sockets_.clear();
    for (const std::string_view table : {"tcp", "tcp6", "udp", "udp6", "unix"}) read_sockets(tid, table);
    next_read_ns = start_ns + (monotonic_ns() - start_ns) * kSocketReadShare;
  }
  const auto found = sockets_.find(link);
  return found != sockets_.end() ? std::optional(found->second) : std::nullopt;
}

void ProcFiles::read_sockets(int32_t tid, std::string_view table) {
  const Result<std::string> text = read_file(process::proc_path(tid, "net/" + std::string(table)));
  if (!text) return;
  const bool is_local = table == "unix";
  std::istringstream lines(*text);
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    std::vector<std::string> columns(is_local ? 7 : 10);  // up to the inode
    for (std::string& column : columns) words >> column;
    std::string path;
    std::getline(words >> std::ws, path);
    sockets_["socket:[" + columns.back() + "]"] =
        is_local ? OpenFile::socket("unix", path.empty() ? "[" + columns.back() + "]" : path)
                 : OpenFile::socket(std::string(table.substr(0, 3)), internet_address(columns[1]),
                                    internet_address(columns[2]));
  }
}

}  // namespace weft::capture
