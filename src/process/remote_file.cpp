#include "process/remote_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/major.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "process/proc_files.h"

namespace weft::process {
namespace {

std::optional<uint64_t> field_of(const Result<std::string>& lines, std::string_view key, int base) {
  const size_t at = lines ? lines->find(key) : std::string::npos;
  if (at == std::string::npos) return std::nullopt;
  return std::strtoull(lines->c_str() + at + key.size(), nullptr, base);
}

}  // namespace

RemoteFile::RemoteFile(const SystemCall& call, size_t argument)
    : pid_(call.pid), tid_(call.tid), number_(static_cast<int>(call.arguments.at(argument))) {
  // The type is all that is wanted, and a network file system must not be asked for it.
  struct statx found {};
  if (statx(AT_FDCWD, path_in("fd").c_str(), AT_STATX_DONT_SYNC, STATX_TYPE, &found) != 0) return;
  status_.st_mode = found.stx_mode;
  status_.st_rdev = makedev(found.stx_rdev_major, found.stx_rdev_minor);
}

std::string RemoteFile::path_in(std::string_view folder) const {
  return proc_path(tid_, fmt::format("{}/{}", folder, number_));
}

// Through the thread itself where the kernel allows it (6.9), since the main thread may have ended.
Descriptor RemoteFile::copy() const {
  constexpr int kOfThread = O_EXCL;
  Descriptor owner(static_cast<int>(syscall(SYS_pidfd_open, tid_, kOfThread)));
  if (!owner) owner = Descriptor(static_cast<int>(syscall(SYS_pidfd_open, pid_, 0)));
  return Descriptor(static_cast<int>(syscall(SYS_pidfd_getfd, owner.get(), number_, 0)));
}

template <typename T>
T RemoteFile::socket_option(int option) const {
  T value{};
  socklen_t size = sizeof value;
  if (is_socket()) getsockopt(copy().get(), SOL_SOCKET, option, &value, &size);
  return value;
}

// By its number, since to close a copy of some other device can have an effect.
bool RemoteFile::is_terminal() const {
  constexpr std::array<unsigned, 6> kMajors = {TTY_MAJOR, TTYAUX_MAJOR, 166, 188, 204, 229};
  const unsigned number = major(status_.st_rdev);
  return S_ISCHR(status_.st_mode) && (number - UNIX98_PTY_SLAVE_MAJOR < UNIX98_PTY_MAJOR_COUNT ||
                                      std::ranges::count(kMajors, number) != 0);
}

bool RemoteFile::is_endless() const {
  constexpr unsigned kUrandom = 9;
  return S_ISCHR(status_.st_mode) && major(status_.st_rdev) == MEM_MAJOR &&
         minor(status_.st_rdev) <= kUrandom;
}

std::string RemoteFile::protocol() const {
  std::array<char, 32> name{};
  if (is_socket()) getxattr(path_in("fd").c_str(), "system.sockprotoname", name.data(), name.size() - 1);
  return name.data();
}

bool RemoteFile::is_tcp() const {
  const std::string name = protocol();
  return name.starts_with("TCP") || name.starts_with("MPTCP");
}

bool RemoteFile::is_stream_socket() const {
  return is_tcp() || protocol() == "UNIX-STREAM" || socket_option<int>(SO_TYPE) == SOCK_STREAM;
}

bool RemoteFile::blocks() const {
  return (field_of(read_file(path_in("fdinfo")), "flags:", 8).value_or(O_NONBLOCK) & O_NONBLOCK) == 0;
}

std::optional<uint64_t> RemoteFile::time_out_ns(int option) const {
  constexpr time_t kLongestSeconds = time_t{1} << 32;
  const auto length = socket_option<timeval>(option);
  if ((length.tv_sec == 0 && length.tv_usec == 0) || length.tv_sec > kLongestSeconds) return std::nullopt;
  return static_cast<uint64_t>(length.tv_sec * 1'000'000'000 + length.tv_usec * 1000);
}

uint64_t RemoteFile::low_water_mark() const { return static_cast<uint64_t>(socket_option<int>(SO_RCVLOWAT)); }

// The master side of a pseudo-terminal would give the settings of the other side.
std::optional<termios> RemoteFile::raw_settings() const {
  termios settings{};
  if (!is_terminal() || status_.st_rdev == makedev(TTYAUX_MAJOR, 2) ||
      tcgetattr(copy().get(), &settings) != 0 || (settings.c_lflag & ICANON) != 0)
    return std::nullopt;
  return settings;
}

uint64_t RemoteFile::unread_bytes() const {
  int count = 0;
  return ioctl(copy().get(), FIONREAD, &count) == 0 ? static_cast<uint64_t>(count) : 0;
}

bool RemoteFile::has_unread_descriptors() const {
  return field_of(read_file(path_in("fdinfo")), "scm_fds:", 10) != 0;
}

bool RemoteFile::is_broken() const {
  const Descriptor file = copy();
  pollfd state{file.get(), 0, 0};
  return poll(&state, 1, 0) == 1 && (state.revents & (POLLERR | POLLHUP)) == (POLLERR | POLLHUP);
}

std::optional<uint32_t> RemoteFile::unread_completions() const {
  const Result<std::string> lines = read_file(path_in("fdinfo"));
  const std::optional<uint64_t> head = field_of(lines, "\nCqHead:", 10);
  const std::optional<uint64_t> tail = field_of(lines, "\nCqTail:", 10);
  if (!head || !tail) return std::nullopt;
  return static_cast<uint32_t>(*tail - *head);
}

}  // namespace weft::process
