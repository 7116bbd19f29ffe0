#pragma once

#include <optional>

#include "base/descriptor.h"

namespace weft::process {

// Whole messages over a stream socket. Nothing here blocks, so neither end can be stalled by the other.
class Channel {
 public:
  explicit Channel(Descriptor socket) : socket_(std::move(socket)) {}

  void send(ByteView message);
  // Sends and receives what the socket allows now.
  void exchange();
  [[nodiscard]] bool has_message() const;
  std::optional<Bytes> take_message();

  [[nodiscard]] int descriptor() const { return socket_.get(); }
  // What to poll for.
  [[nodiscard]] short events() const;
  [[nodiscard]] bool closed() const { return closed_; }
  // The other end sees the channel closed, and can still send.
  void stop_sending();

 private:
  struct Queue {
    Bytes bytes;
    size_t consumed = 0;

    [[nodiscard]] ByteView rest() const { return ByteView(bytes).subspan(consumed); }
    void consume(size_t count);
  };

  void flush();

  Descriptor socket_;
  Queue outgoing_;
  Queue incoming_;
  bool closed_ = false;
};

}  // namespace weft::process
