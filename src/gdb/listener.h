// Where GDB connects.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/descriptor.h"

namespace weft::gdb {

class Listener {
 public:
  struct Streams {
    Descriptor input;
    Descriptor output;
  };

  // `address` is `-`, `:PORT` or the path of a socket. For `-` it takes the standard input and output, and
  // leaves /dev/null and the standard error in their places.
  static Result<std::unique_ptr<Listener>> open(const std::string& address);
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener();

  // What follows `target remote`, with the port that was chosen for `:0`.
  [[nodiscard]] const std::string& address() const { return address_; }
  // Then its one connection is there from the start.
  [[nodiscard]] bool is_stdio() const { return address_ == "-"; }
  [[nodiscard]] int descriptor() const { return socket_.get(); }
  // Does not wait. Fails for a peer of another user, whose connection it closes.
  Result<std::optional<Streams>> accept();

 private:
  explicit Listener(std::string address) : address_(std::move(address)) {}

  Result<void> take_standard_streams();
  Result<void> listen_on_port(std::string_view digits);
  Result<void> listen_on_file();

  std::string address_;
  Descriptor socket_;
  std::optional<Streams> standard_streams_;
  bool owns_file_ = false;
};

}  // namespace weft::gdb
