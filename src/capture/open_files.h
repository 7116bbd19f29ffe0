// The names of open files and sockets, and how /proc gives them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

namespace weft::capture {

struct OpenFile {
  std::string name;
  // Of a socket.
  std::string kind;
  std::string local;
  std::string peer;

  // "tcp:127.0.0.1:80->127.0.0.1:40112", with the parts that are known.
  static OpenFile socket(std::string kind, std::string local = "", std::string peer = "");
};

// "tcp", "udp", "unix", "netlink" or "socket".
std::string socket_kind(int domain, int type);
// What /proc calls the file that this call makes; empty if that depends on more than the call.
std::string_view anonymous_file_name(uint32_t call_number);
// `path` as seen from the directory `base`, which may be empty. Only a ".." at its start is resolved, since
// what precedes a later one may be a symbolic link.
std::string joined_path(std::string_view base, std::string_view path);

class ProcFiles {
 public:
  struct Found {
    OpenFile file;
    bool closes_on_exec = false;
  };

  // With AT_FDCWD, which stands for the working directory.
  static std::vector<int32_t> numbers_of(int32_t tid);
  std::optional<Found> look_up(int32_t tid, int32_t number);

 private:
  std::optional<OpenFile> find_socket(int32_t tid, const std::string& link);
  void read_sockets(int32_t tid, std::string_view table);

  std::unordered_map<std::string, OpenFile> sockets_;       // by "socket:[INODE]"
  std::unordered_map<std::string, uint64_t> next_read_ns_;  // by network namespace
};

}  // namespace weft::capture
