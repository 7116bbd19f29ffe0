// What `weft ctl` and a recording say to each other, and how they find each other.
#pragma once

#include <sys/socket.h>

#include <optional>
#include <string>

#include "base/descriptor.h"
#include "patch/entry.h"
#include "recording/control/answer.h"

namespace weft::recording {

struct ControlRequest {
  Verb verb = Verb::status;
  bool json = false;
  std::optional<patch::Entry> entry;  // for an added probe; without it, the recording's
  std::string argument;
  Descriptor file;  // for a snapshot: a recording opens no path for a client
};

// A request is one packet: its verb, a byte of options, and its argument. The lowest bit of the options asks
// for JSON, and the others hold the entry plus one.
constexpr size_t kRequestHeaderSize = 2;
constexpr size_t kLongestArgument = 16 << 10;

// An answer is this and the two texts, in as many packets as they take.
struct AnswerHeader {
  uint32_t has_failed = 0;
  uint32_t results_size = 0;
  uint32_t notices_size = 0;
};
constexpr size_t kLargestAnswerPacket = 32 << 10;
constexpr size_t kLargestAnswer = 64 << 20;

// A recording listens on an abstract socket, which leaves nothing behind. Anyone can make such a name, so it
// only says where to look, and has a random part so that nobody can take it first.
struct ControlAddress {
  int32_t weft_pid = 0;
  int32_t pid = 0;
  bool follows_without_keeper = false;
  uint32_t token = 0;

  static std::optional<ControlAddress> parse(std::string_view name);
  Result<void> use(int socket, int (*bind_or_connect)(int, const sockaddr*, socklen_t)) const;
};

// As they were when it connected or began to listen.
std::optional<ucred> credentials_of_peer(int socket);

}  // namespace weft::recording
