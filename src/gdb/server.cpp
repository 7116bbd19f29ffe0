#include "gdb/server.h"

#include <poll.h>

#include "gdb/session.h"
#include "recording/user_signals.h"

namespace weft::gdb {
namespace {

// Each look at a ring takes a cache line from its writer, so even a busy one is left alone for a while.
constexpr timespec kPauseWithFrames{0, 100'000};
constexpr timespec kPauseWithoutFrames{0, 1'000'000};

Tracing::MemoryReader memory_reader_for(Inferior& inferior) {
  return [&inferior](RuntimeAddress address, size_t size) {
    Result<Bytes> bytes = inferior.read_memory(address, size);
    return bytes ? std::move(*bytes) : Bytes();
  };
}

class Server {
 public:
  Server(Listener& listener, Inferior& inferior, Notify notify)
      : listener_(listener),
        inferior_(inferior),
        notify_(std::move(notify)),
        tracing_(inferior.trace_engine(), memory_reader_for(inferior)) {}

  Result<Ending> run() {
    accept();
    while (true) {
      const bool found_frames = tracing_.is_running() && tracing_.poll();
      WEFT_TRY(take_stops());
      if (const std::optional<Ending> ending = review_session()) return *ending;
      if (!WEFT_TRY(wait(found_frames))) return Ending::signalled;
    }
  }

  void finish() {
    tracing_.stop();
    if (session_) session_->let_go();
  }

 private:
  void accept() {
    Result<std::optional<Listener::Streams>> streams = listener_.accept();
    if (!streams) return notify_(streams.error());
    if (*streams) session_.emplace(std::move(**streams), inferior_, tracing_, notify_, !listener_.is_stdio());
  }

  Result<void> take_stops() {
    while (const std::optional<Stop> stop = WEFT_TRY(inferior_.poll())) {
      has_ended_ |= stop->kind == Stop::Kind::exited || stop->kind == Stop::Kind::killed;
      if (has_ended_ || stop->kind == Stop::Kind::executed) tracing_.stop();
      if (session_) session_->on_stop(*stop);
    }
    return {};
  }

  // The server outlasts the inferior until GDB hangs up, which would otherwise find its connection broken.
  std::optional<Ending> review_session() {
    if (session_ && session_->is_closed()) {
      const bool goes_on_tracing = session_->let_go();
      const bool is_last = session_->has_detached() || listener_.is_stdio();
      const bool was_used = session_->has_begun();
      session_.reset();
      if (is_last && !has_ended_) return Ending::detached;
      if (was_used && !has_ended_)
        notify_(goes_on_tracing ? error("gdb.gone_while_tracing") : error("gdb.gone"));
    }
    if (has_ended_ && !session_) return Ending::inferior_ended;
    return std::nullopt;
  }

  // Returns false if weft is asked to end. A second GDB waits until the first has gone.
  Result<bool> wait(bool found_frames) {
    std::array<pollfd, 3> sources = {{{session_ ? session_->descriptor() : listener_.descriptor(), POLLIN, 0},
                                      {signals_.descriptor(), POLLIN, 0},
                                      {inferior_.descriptor(), POLLIN, 0}}};
    const timespec* pause = found_frames ? &kPauseWithFrames : &kPauseWithoutFrames;
    ppoll(sources.data(), sources.size(), tracing_.is_running() ? pause : nullptr, nullptr);
    if (sources[1].revents != 0 && signals_.read(std::nullopt)) return false;
    if (sources[0].revents != 0 && session_) {
      WEFT_TRY(session_->on_readable());
    } else if (sources[0].revents != 0) {
      accept();
    }
    return true;
  }

  Listener& listener_;
  Inferior& inferior_;
  Notify notify_;
  recording::UserSignals signals_{false};
  Tracing tracing_;
  std::optional<Session> session_;
  bool has_ended_ = false;
};

}  // namespace

Result<Ending> serve(Listener& listener, Inferior& inferior, const Notify& notify) {
  signal(SIGPIPE, SIG_IGN);
  Server server(listener, inferior, notify);
  Result<Ending> ending = server.run();
  server.finish();
  return ending;
}

}  // namespace weft::gdb
