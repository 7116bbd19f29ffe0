// Packets over a stream of bytes: frames, checksums, acknowledgements and escapes.
#pragma once

#include <optional>
#include <string>

#include "gdb/listener.h"

namespace weft::gdb {

class Connection {
 public:
  struct Message {
    enum class Kind : uint8_t { packet, interrupt, garbled, too_long };

    Kind kind = Kind::packet;
    std::string text;  // with its escapes undone
  };

  explicit Connection(Listener::Streams streams);

  [[nodiscard]] int descriptor() const { return streams_.input.get(); }
  // Call it when the descriptor is readable.
  void receive();
  std::optional<Message> take_message();
  void send(std::string_view packet);
  void stop_acknowledging() { acknowledges_ = false; }
  [[nodiscard]] bool is_closed() const { return is_closed_; }

 private:
  enum class PacketPart : uint8_t { between, text, escape, checksum, excess };

  void take_in(char letter);
  void finish_packet();
  void refuse_packet();
  void write(std::string_view bytes);

  Listener::Streams streams_;
  std::string unread_;
  size_t next_ = 0;
  PacketPart place_ = PacketPart::between;
  Message partial_;
  uint8_t sum_ = 0;
  std::string checksum_;
  std::optional<Message> complete_;
  std::string last_sent_;
  bool acknowledges_ = true;
  bool is_closed_ = false;
};

}  // namespace weft::gdb
