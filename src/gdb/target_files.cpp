#include "gdb/target_files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>

#include "process/proc_files.h"

namespace weft::gdb {
namespace {

// GDB's numbers are Linux's for the oldest errors only.
std::string file_failure(int cause) {
  constexpr int kGdbsNameTooLong = 91;
  constexpr int kUnknownToGdb = 9999;
  if (cause == ENAMETOOLONG) return fmt::format("F-1,{:x}", kGdbsNameTooLong);
  return fmt::format("F-1,{:x}", cause <= EROFS ? cause : kUnknownToGdb);
}

std::string with_attachment(std::string_view bytes) {
  return fmt::format("F{:x};", bytes.size()).append(bytes);
}

void append_big_endian(std::string& to, std::integral auto value, unsigned size) {
  while (size-- > 0) to += static_cast<char>(static_cast<uint64_t>(value) >> 8 * size);
}

}  // namespace

Result<std::string> TargetFiles::handle(PacketReader& packet) {
  if (packet.skip("setfs:")) return "F0";
  if (packet.skip("open:")) return open(packet);
  if (packet.skip("pread:")) return read(packet);
  if (packet.skip("fstat:")) return describe(packet);
  if (packet.skip("readlink:")) return read_link(packet);
  if (packet.skip("pwrite:") || packet.skip("unlink:")) return file_failure(EROFS);
  if (!packet.skip("close:")) return "";
  const uint64_t number = packet.number();
  WEFT_TRY(packet.finish());
  return open_.erase(number) != 0 ? "F0" : file_failure(EBADF);
}

// GDB knows the process by the id that it has in weft's /proc, which a container's may not have.
Descriptor TargetFiles::open_in_target(const std::string& path, int flags) const {
  if (path.starts_with("/proc/") || !path.starts_with('/'))
    return Descriptor(::open(path.c_str(), flags | O_CLOEXEC));
  const Descriptor root(
      ::open(process::proc_path(process::live_thread_of(pid_), "root").c_str(), O_PATH | O_CLOEXEC));
  const open_how how{.flags = static_cast<unsigned>(flags | O_CLOEXEC), .resolve = RESOLVE_IN_ROOT};
  return Descriptor(static_cast<int>(syscall(SYS_openat2, root.get(), path.c_str(), &how, sizeof how)));
}

Result<std::string> TargetFiles::open(PacketReader& packet) {
  const std::string path = packet.hex_text();
  packet.expect(",");
  const uint64_t flags = packet.number();
  packet.expect(",");
  packet.number();
  WEFT_TRY(packet.finish());
  if (flags != 0) return file_failure(EROFS);
  // The target chooses the names of its libraries, and a device may do something when it is opened.
  const Descriptor place = open_in_target(path, O_PATH);
  struct stat status {};
  if (!place || fstat(place.get(), &status) != 0) return file_failure(errno);
  if (!S_ISREG(status.st_mode)) return file_failure(S_ISDIR(status.st_mode) ? EISDIR : ENODEV);
  Descriptor file(
      ::open(fmt::format("/proc/self/fd/{}", place.get()).c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  if (!file) return file_failure(errno);
  const auto number = static_cast<uint64_t>(file.get());
  open_.emplace(number, std::move(file));
  return fmt::format("F{:x}", number);
}

int TargetFiles::find(uint64_t number) const {
  return open_.contains(number) ? static_cast<int>(number) : -1;
}

Result<std::string> TargetFiles::read(PacketReader& packet) {
  const int file = find(packet.number());
  packet.expect(",");
  // Escapes may double it.
  std::string bytes(std::min<uint64_t>(packet.number(), kMaxPacketSize / 2 - 16), '\0');
  packet.expect(",");
  const auto offset = static_cast<off_t>(packet.number());
  WEFT_TRY(packet.finish());
  const ssize_t count = pread(file, bytes.data(), bytes.size(), offset);
  return count < 0 ? file_failure(errno) : with_attachment({bytes.data(), static_cast<size_t>(count)});
}

Result<std::string> TargetFiles::describe(PacketReader& packet) {
  const int file = find(packet.number());
  WEFT_TRY(packet.finish());
  struct stat status {};
  if (fstat(file, &status) != 0) return file_failure(errno);
  std::string bytes;
  for (const uint64_t field :
       std::initializer_list<uint64_t>{status.st_dev, status.st_ino, status.st_mode, status.st_nlink,
                                       status.st_uid, status.st_gid, status.st_rdev}) {
    append_big_endian(bytes, field, 4);
  }
  for (const int64_t field : {status.st_size, status.st_blksize, status.st_blocks})
    append_big_endian(bytes, field, 8);
  for (const int64_t field : {status.st_atime, status.st_mtime, status.st_ctime})
    append_big_endian(bytes, field, 4);
  return with_attachment(bytes);
}

Result<std::string> TargetFiles::read_link(PacketReader& packet) const {
  const std::string path = packet.hex_text();
  WEFT_TRY(packet.finish());
  const Descriptor link = open_in_target(path, O_PATH | O_NOFOLLOW);
  std::string bytes(PATH_MAX, '\0');
  const ssize_t count = link ? readlinkat(link.get(), "", bytes.data(), bytes.size()) : -1;
  return count < 0 ? file_failure(errno) : with_attachment({bytes.data(), static_cast<size_t>(count)});
}

}  // namespace weft::gdb
