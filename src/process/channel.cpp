#include "process/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>

namespace weft::process {

void Channel::Queue::consume(size_t count) {
  consumed += count;
  if (consumed < bytes.size() / 2) return;
  bytes = Bytes(bytes.begin() + static_cast<ptrdiff_t>(consumed), bytes.end());
  consumed = 0;
}

void Channel::send(ByteView message) {
  append(outgoing_.bytes, bytes_of(uint64_t{message.size()}));
  append(outgoing_.bytes, message);
  flush();
}

void Channel::flush() {
  while (!outgoing_.rest().empty()) {
    const ByteView rest = outgoing_.rest();
    const ssize_t sent = ::send(socket_.get(), rest.data(), rest.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 && (errno == EAGAIN || errno == EINTR)) return;
    outgoing_.consume(sent < 0 ? rest.size() : static_cast<size_t>(sent));
  }
}

void Channel::exchange() {
  flush();
  std::array<uint8_t, 65536> buffer;
  while (!closed_) {
    const ssize_t count = recv(socket_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) return;
    closed_ = count <= 0;
    if (count > 0) append(incoming_.bytes, {buffer.data(), static_cast<size_t>(count)});
  }
}

bool Channel::has_message() const {
  const std::optional<uint64_t> size = read_at<uint64_t>(incoming_.rest(), 0);
  return size && slice(incoming_.rest(), sizeof *size, *size);
}

std::optional<Bytes> Channel::take_message() {
  if (!has_message()) return std::nullopt;
  ByteReader reader(incoming_.rest());
  const ByteView body = reader.take(reader.read<uint64_t>());
  Bytes message(body.begin(), body.end());
  incoming_.consume(reader.offset());
  return message;
}

short Channel::events() const { return outgoing_.rest().empty() ? POLLIN : POLLIN | POLLOUT; }

void Channel::stop_sending() { shutdown(socket_.get(), SHUT_WR); }

}  // namespace weft::process
