// What a descriptor that a thread gives to a system call stands for. Nothing here changes the file.
#pragma once

#include <sys/stat.h>
#include <termios.h>

#include "base/descriptor.h"
#include "process/system_call.h"

namespace weft::process {

class RemoteFile {
 public:
  RemoteFile(const SystemCall& call, size_t argument);

  [[nodiscard]] bool is_pipe() const { return S_ISFIFO(status_.st_mode); }
  [[nodiscard]] bool is_socket() const { return S_ISSOCK(status_.st_mode); }
  [[nodiscard]] bool is_terminal() const;
  // /dev/zero, /dev/urandom and their kind.
  [[nodiscard]] bool is_endless() const;
  [[nodiscard]] bool is_tcp() const;
  [[nodiscard]] bool is_stream_socket() const;
  [[nodiscard]] bool blocks() const;

  // SO_RCVTIMEO or SO_SNDTIMEO.
  [[nodiscard]] std::optional<uint64_t> time_out_ns(int option) const;
  [[nodiscard]] uint64_t low_water_mark() const;
  // Only for a terminal that is not read by lines.
  [[nodiscard]] std::optional<termios> raw_settings() const;
  [[nodiscard]] uint64_t unread_bytes() const;
  [[nodiscard]] bool has_unread_bytes() const { return unread_bytes() != 0; }
  // Of a Unix socket. True if the kernel does not say.
  [[nodiscard]] bool has_unread_descriptors() const;
  // A connection with an error that the next call on it would report, and clear.
  [[nodiscard]] bool is_broken() const;
  // Of an io_uring.
  [[nodiscard]] std::optional<uint32_t> unread_completions() const;

 private:
  [[nodiscard]] std::string path_in(std::string_view folder) const;
  [[nodiscard]] std::string protocol() const;
  [[nodiscard]] Descriptor copy() const;
  template <typename T>
  [[nodiscard]] T socket_option(int option) const;

  pid_t pid_;
  pid_t tid_;
  int number_;
  struct stat status_ {};
};

}  // namespace weft::process
