// What a session debugs: a process, or the kernel. Whatever returns a Result may refuse, with a reason.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "base/address.h"
#include "error/result.h"
#include "gdb/registers.h"

namespace weft::gdb {

class TraceEngine;

// Signals have Linux's numbers here, not GDB's. In a mask, signal N is bit N - 1.

struct InferiorThread {
  int32_t tid = 0;  // positive
  std::string name;
};

struct Stop {
  enum class Kind : uint8_t {
    signal,      // `code` is the signal: SIGTRAP after a step, SIGINT after interrupt(), or 0
    breakpoint,  // the thread is at its address
    executed,    // it runs another program now
    exited,      // `code` is its status
    killed,      // `code` is the signal
  };

  Kind kind = Kind::signal;
  int32_t tid = 0;
  int code = 0;
};

struct ThreadAction {
  int32_t tid = 0;  // 0 for every thread that no earlier action names, also those still to start
  bool step = false;
  int signal = 0;
};

class Inferior {
 public:
  Inferior() = default;
  Inferior(const Inferior&) = delete;
  Inferior& operator=(const Inferior&) = delete;
  virtual ~Inferior() = default;

  // 0 if it is no process. Then GDB gets no files, and none of what /proc tells.
  [[nodiscard]] virtual int32_t pid() const { return 0; }
  // Then GDB kills it when it quits, and otherwise detaches.
  [[nodiscard]] virtual bool was_launched() const { return false; }
  // Of its first segment, where GDB cannot find that out. GDB moves the others by as much.
  [[nodiscard]] virtual std::optional<RuntimeAddress> load_address() const { return std::nullopt; }
  virtual TraceEngine& trace_engine() = 0;

  // GDB has come. Halts it, or pretends to, and says where.
  virtual Result<Stop> connect() = 0;
  // GDB has gone. It runs on without breakpoints. Tracing has been stopped, unless it `goes_on_tracing`.
  virtual void disconnect(bool goes_on_tracing) = 0;
  virtual Result<void> kill() = 0;

  // The server calls poll() when the descriptor, if there is one, is readable, and before it sleeps, with
  // or without GDB. A Stop answers resume(), or says that the inferior has ended. A failure ends the server.
  [[nodiscard]] virtual int descriptor() const { return -1; }
  virtual Result<std::optional<Stop>> poll() = 0;
  // Only the threads that are named run, until the next Stop.
  virtual Result<void> resume(const std::vector<ThreadAction>& actions) = 0;
  virtual void interrupt() = 0;
  // `unreported` signals go to the program without a stop. `discarded` ones are not delivered at a detach.
  virtual void set_signal_policy(uint64_t /*unreported*/, uint64_t /*discarded*/) {}

  // The rest is only asked between a Stop and resume().
  virtual Result<std::vector<InferiorThread>> threads() = 0;
  virtual bool has_thread(int32_t tid) {
    const Result<std::vector<InferiorThread>> all = threads();
    return all && std::ranges::count(*all, tid, &InferiorThread::tid) != 0;
  }
  virtual Result<RegisterFile> read_registers(int32_t tid) = 0;
  virtual Result<void> write_registers(int32_t tid, const RegisterFile& registers) = 0;
  // It may give fewer bytes than were asked for.
  virtual Result<Bytes> read_memory(RuntimeAddress address, size_t size) = 0;
  virtual Result<void> write_memory(RuntimeAddress address, ByteView bytes) = 0;
  virtual Result<void> set_breakpoint(RuntimeAddress address, bool inserted) = 0;
  // These two are asked only of a process. `link_map` is the loader's entry for the variable's module.
  virtual Result<uint64_t> thread_local_address(int32_t /*tid*/, uint64_t /*link_map*/, uint64_t /*offset*/) {
    return error("gdb.no_thread_local_storage");
  }
  // The thread's siginfo_t.
  virtual Result<Bytes> signal_info(int32_t /*tid*/) { return Bytes(); }
};

}  // namespace weft::gdb
