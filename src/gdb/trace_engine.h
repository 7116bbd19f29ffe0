// What runs compiled tracepoints: in a process, or in the kernel.
//
// The programs do their own enabling, disabling and pass counts, through variables, and never use Op::stop.
// All that they do waits for a variable that is set after install().
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "base/address.h"
#include "base/bytes.h"
#include "error/result.h"
#include "lang/ir.h"

namespace weft::gdb {

struct TraceSite {
  RuntimeAddress address;  // several sites may have the same, and then run in the order given
  // Within a run, each has its own `probe`, from 1 to 1024, and its own schemas, numbered from 1.
  std::shared_ptr<const ir::Program> program;
};

// Of all programs together. They may run on from one run to the next, or start again from 0.
struct TraceLosses {
  uint64_t frames = 0;  // the ring was full, or the kernel did not run the program
  uint64_t faults = 0;  // Op::count_fault
};

class TraceEngine {
 public:
  // Whole records of one thread, in its order.
  using RecordVisitor = std::function<void(int32_t tid, ByteView records)>;

  virtual ~TraceEngine() = default;

  // Records are stamped with CLOCK_MONOTONIC in the kernel, and with the time-stamp counter elsewhere.
  [[nodiscard]] virtual bool is_kernel() const = 0;
  // While drain() runs: whether no other thread's records will follow these.
  [[nodiscard]] virtual bool is_drained_last(int32_t /*tid*/) const { return false; }

  // Starts a run, or adds to the one that is going on. Puts in all of the sites or none. The target may be
  // stopped or running. A thread whose ring is full should wait: GDB expects every hit to give a frame.
  virtual Result<void> install(std::span<const TraceSite> sites) = 0;
  // Ends the run and takes its sites out, if the target still exists. The target may be stopped or running.
  virtual Result<void> remove_all() = 0;

  // These four work from an install() until the next run's, also after remove_all() or the target's end.
  // `index` is an IR variable's, from layout::kFirstUserVariable to layout::kVariableCount - 1.
  [[nodiscard]] virtual uint64_t variable(uint32_t index) const = 0;
  virtual void set_variable(uint32_t index, uint64_t value) = 0;
  // Visits every record that was published before the call and has not been visited. Threads may come in
  // any order, and more than once.
  virtual void drain(const RecordVisitor& visit) = 0;
  [[nodiscard]] virtual TraceLosses losses() = 0;
};

}  // namespace weft::gdb
