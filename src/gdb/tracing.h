// The tracing half of the remote protocol. It outlives a connection, so that GDB can come back to a run.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "gdb/trace_engine.h"

namespace weft::gdb {

class Tracing {
 public:
  // As many of the bytes as can be read, from the first on. For the ranges that GDB says are constant.
  using MemoryReader = std::function<Bytes(RuntimeAddress address, size_t size)>;

  // For the reply to qSupported.
  static constexpr std::string_view kFeatures =
      "ConditionalTracepoints+;TraceStateVariables+;TracepointSource+;DisconnectedTracing+;FastTracepoints+;"
      "InstallInTrace+;EnableDisableTracepoints+;QTBuffer:size+;tracenz+;qXfer:traceframe-info:read+";

  // The engine outlives this, and is not called before the first QTStart.
  Tracing(TraceEngine& engine, MemoryReader read_memory);
  ~Tracing();

  // Offer it every packet first, without its framing. It gives the reply to those of tracing, and while a
  // frame is selected to those that read or write registers or memory.
  std::optional<std::string> handle(std::string_view packet);

  // How many registers the GDB that is connected knows.
  void set_register_count(size_t count);

  [[nodiscard]] bool is_running() const;
  // While is_running(), call it every millisecond or so: also while the target runs, and without a GDB.
  // It takes in frames, and ends the run if it is over. True if it found any, so that more may be waiting.
  bool poll();

  // GDB has detached or vanished. True if the run goes on without it; otherwise it has been ended.
  bool disconnect();
  // Ends the run and keeps its frames: the target has exited, is about to exec, or is being let go.
  void stop();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace weft::gdb
