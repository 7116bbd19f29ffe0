#include "gdb/connection.h"

#include <sys/socket.h>
#include <unistd.h>

#include "gdb/packet.h"

namespace weft::gdb {
namespace {

constexpr char kInterruptByte = '\x03';
constexpr char kEscapeByte = '}';
constexpr char kEscapeBit = 0x20;

}  // namespace

Connection::Connection(Listener::Streams streams) : streams_(std::move(streams)) {
  // A peer that takes no reply for so long has vanished.
  const timeval patience{.tv_sec = 10};
  setsockopt(streams_.output.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
}

void Connection::receive() {
  std::array<char, 16 << 10> buffer;  // NOLINT(*-member-init)
  const ssize_t count = read(descriptor(), buffer.data(), buffer.size());
  is_closed_ |= count == 0 || (count < 0 && errno != EINTR && errno != EAGAIN);
  unread_.erase(0, std::exchange(next_, 0));
  if (count > 0) unread_.append(buffer.data(), static_cast<size_t>(count));
}

std::optional<Connection::Message> Connection::take_message() {
  while (!complete_ && !is_closed_ && next_ < unread_.size()) take_in(unread_[next_++]);
  return std::exchange(complete_, std::nullopt);
}

void Connection::take_in(char letter) {
  if (letter == '$') {
    place_ = PacketPart::text;
    partial_ = {};
    sum_ = 0;
    checksum_.clear();
  } else if (place_ == PacketPart::between) {
    if (letter == kInterruptByte) complete_ = Message{Message::Kind::interrupt};
    if (letter == '-' && acknowledges_) write(last_sent_);
  } else if (place_ == PacketPart::excess) {
    if (letter == '#') place_ = PacketPart::between;
  } else if (place_ == PacketPart::checksum) {
    checksum_ += letter;
    if (checksum_.size() == 2) finish_packet();
  } else if (letter == '#') {
    place_ = PacketPart::checksum;
  } else {
    sum_ = static_cast<uint8_t>(sum_ + letter);
    const bool is_escaped = place_ == PacketPart::escape;
    // Only a write of memory holds binary data. In text, GDB sends the escape byte as itself.
    place_ = letter == kEscapeByte && !is_escaped && partial_.text.starts_with('X') ? PacketPart::escape
                                                                                    : PacketPart::text;
    if (partial_.text.size() == kMaxPacketSize) {
      refuse_packet();
    } else if (place_ == PacketPart::text) {
      partial_.text += is_escaped ? static_cast<char>(letter ^ kEscapeBit) : letter;
    }
  }
}

void Connection::finish_packet() {
  place_ = PacketPart::between;
  const bool is_intact = from_hex(checksum_) == Bytes{sum_};
  if (acknowledges_) write(is_intact ? "+" : "-");
  if (!is_intact && acknowledges_) return;
  if (!is_intact) partial_.kind = Message::Kind::garbled;
  complete_ = std::exchange(partial_, {});
}

// At once, since its end may never come.
void Connection::refuse_packet() {
  place_ = PacketPart::excess;
  if (acknowledges_) write("+");
  complete_ = Message{Message::Kind::too_long};
}

void Connection::send(std::string_view packet) {
  last_sent_ = "$";
  for (const char letter : packet) {
    const bool is_special = letter == '$' || letter == '#' || letter == '*' || letter == kEscapeByte;
    if (is_special) last_sent_ += kEscapeByte;
    last_sent_ += is_special ? static_cast<char>(letter ^ kEscapeBit) : letter;
  }
  uint8_t sum = 0;
  for (const char letter : std::string_view(last_sent_).substr(1)) sum = static_cast<uint8_t>(sum + letter);
  last_sent_ += '#' + to_hex(bytes_of(sum));
  write(last_sent_);
}

void Connection::write(std::string_view bytes) {
  if (!is_closed_) is_closed_ = !write_all(streams_.output.get(), as_bytes(bytes));
}

}  // namespace weft::gdb
