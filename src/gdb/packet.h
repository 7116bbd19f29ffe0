// The text inside the packets of GDB's remote protocol.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "error/result.h"

namespace weft::gdb {

// The longest packet, either way, without its frame.
constexpr size_t kMaxPacketSize = 128 << 10;

std::string to_hex(ByteView bytes);
inline std::string to_hex(std::string_view text) { return to_hex(as_bytes(text)); }
std::optional<Bytes> from_hex(std::string_view digits);

// Reads a packet's fields in sequence. A read that does not fit gives nothing and sets failed(), so one
// check can follow many reads.
class PacketReader {
 public:
  explicit PacketReader(std::string_view text) : rest_(text) {}

  [[nodiscard]] bool failed() const { return failed_; }
  [[nodiscard]] bool at_end() const { return rest_.empty(); }
  [[nodiscard]] std::string_view rest() const { return rest_; }
  // Fails with `gdb.malformed_packet` if a read has failed, or if anything is left.
  [[nodiscard]] Result<void> finish() const;

  // Takes `text` if it comes next.
  bool skip(std::string_view text);
  void expect(std::string_view text) { failed_ |= !skip(text); }
  // In hexadecimal, of at most 64 bits.
  uint64_t number();
  // Up to the first of `separators`, which stays, or to the end.
  std::string_view until(std::string_view separators);
  std::string_view take_rest() { return until(""); }
  Bytes hex_bytes(uint64_t count);
  // As many pairs of digits as follow.
  std::string hex_text();

 private:
  std::string_view rest_;
  bool failed_ = false;
};

// GDB shows the words, except in reply to a read of memory, which takes kPlainErrorReply only.
std::string error_reply(const Error& failure);
constexpr std::string_view kPlainErrorReply = "E01";

// Replies may hold any bytes: the connection escapes them.
// Answers a qXfer read of `whole`. `range` is the packet's "OFFSET,LENGTH".
Result<std::string> transfer_reply(std::string_view whole, std::string_view range);

}  // namespace weft::gdb
