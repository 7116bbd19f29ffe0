// A recording's end of `weft ctl`. Nothing here waits, so no client can stall the recording.
#pragma once

#include <functional>
#include <map>

#include "recording/control/messages.h"

namespace weft::recording {

class ControlServer {
 public:
  using ClientId = uint64_t;

  static Result<ControlServer> listen(int32_t pid, bool follows_without_keeper);

  // Readable when serve() has something to do.
  [[nodiscard]] int descriptor() const { return events_.get(); }
  // Each request must get its answer, at once or later.
  void serve(const std::function<void(ClientId, ControlRequest)>& carry_out);
  void answer(ClientId id, const PrintedAnswer& printed);

 private:
  struct Client {
    enum class State : uint8_t { asking, waiting, reading };

    Descriptor socket;
    State state = State::asking;
    Bytes answer;
    size_t sent = 0;
  };

  void watch(int socket, ClientId id, uint32_t events) const;
  void accept_clients();
  bool make_room();
  void send_rest(ClientId id);
  void drop(ClientId id);

  Descriptor listener_;
  Descriptor events_;
  std::map<ClientId, Client> clients_;
  ClientId last_id_ = 0;
};

}  // namespace weft::recording
