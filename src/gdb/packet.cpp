#include "gdb/packet.h"

#include <algorithm>
#include <charconv>

#include "error/catalogue.h"

namespace weft::gdb {

std::string to_hex(ByteView bytes) {
  constexpr const char* kDigits = "0123456789abcdef";
  std::string digits(2 * bytes.size(), '0');
  for (char* next = digits.data(); const uint8_t byte : bytes) {
    *next++ = kDigits[byte >> 4];
    *next++ = kDigits[byte & 15];
  }
  return digits;
}

std::optional<Bytes> from_hex(std::string_view digits) {
  if (digits.size() % 2 != 0) return std::nullopt;
  Bytes bytes(digits.size() / 2);
  for (const char* pair = digits.data(); uint8_t & byte : bytes) {
    if (std::from_chars(pair, pair + 2, byte, 16).ptr != pair + 2) return std::nullopt;
    pair += 2;
  }
  return bytes;
}

Result<void> PacketReader::finish() const {
  if (failed_ || !at_end()) return error("gdb.malformed_packet");
  return {};
}

bool PacketReader::skip(std::string_view text) {
  if (!rest_.starts_with(text)) return false;
  rest_.remove_prefix(text.size());
  return true;
}

uint64_t PacketReader::number() {
  uint64_t value = 0;
  const auto [end, failure] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value, 16);
  failed_ |= failure != std::errc();
  rest_.remove_prefix(static_cast<size_t>(end - rest_.data()));
  return value;
}

std::string_view PacketReader::until(std::string_view separators) {
  const std::string_view taken = rest_.substr(0, rest_.find_first_of(separators));
  rest_.remove_prefix(taken.size());
  return taken;
}

Bytes PacketReader::hex_bytes(uint64_t count) {
  std::optional<Bytes> bytes =
      count <= rest_.size() / 2 ? from_hex(rest_.substr(0, 2 * count)) : std::nullopt;
  failed_ |= !bytes;
  if (!bytes) return {};
  rest_.remove_prefix(2 * count);
  return std::move(*bytes);
}

std::string PacketReader::hex_text() {
  const size_t digits = std::min(rest_.find_first_not_of("0123456789abcdefABCDEF"), rest_.size());
  const Bytes bytes = hex_bytes((digits + 1) / 2);
  return {bytes.begin(), bytes.end()};
}

std::string error_reply(const Error& failure) {
  std::string reply = "E." + message_of(failure);
  // GDB prints it as it comes, and does not undo escapes in text.
  const auto is_unsafe = [](char letter) {
    return letter < ' ' || letter > '~' || std::string_view("$#*}").find(letter) != std::string_view::npos;
  };
  std::ranges::replace_if(reply, is_unsafe, '?');
  return reply;
}

Result<std::string> transfer_reply(std::string_view whole, std::string_view range) {
  PacketReader reader(range);
  const uint64_t offset = std::min<uint64_t>(reader.number(), whole.size());
  reader.expect(",");
  // Escapes may double it.
  const uint64_t length = std::min<uint64_t>(reader.number(), kMaxPacketSize / 2 - 1);
  WEFT_TRY(reader.finish());
  return std::string(length < whole.size() - offset ? "m" : "l").append(whole.substr(offset, length));
}

}  // namespace weft::gdb
