// Runs probe bodies in the test's own process, standing in for both the target and the keeper.
// Link weft_body_runner. A mistake in using it, or code that does not compile, aborts with a message.
#pragma once

#include <array>
#include <memory>
#include <vector>

#include "base/mapping.h"
#include "codegen/body.h"
#include "layout/shared_header.h"

namespace weft::codegen {

struct ThreadRegisters {
  std::array<uint64_t, 16> general{};  // an rsp of 0 stands for BodyRunner::stack_pointer()
  std::array<std::array<uint64_t, 2>, 16> vectors{};
  uint64_t flags = 0x202;
  uint32_t mxcsr = 0x1f80;
  std::array<std::array<uint64_t, 2>, 2> x87{};  // st(0) and st(1)

  uint64_t& operator[](Register name) { return general[static_cast<size_t>(name)]; }
  friend bool operator==(const ThreadRegisters&, const ThreadRegisters&) = default;
};

struct RunResult {
  ThreadRegisters registers;
  uint8_t attention = 0;  // what the body waited for; it is cleared in the slot
  uint32_t faults = 0;    // signals that a fix-up dealt with
};

struct OwnedRow {
  uint32_t schema = 0;
  Bytes key;
  uint64_t count = 0;
  uint64_t value = 0;
  std::vector<uint64_t> buckets;
};

struct RunnerOptions {
  layout::SlotGeometry geometry = {.ring_size = 1 << 20, .keyed_tables = true, .call_frames = true};
  bool wait_when_full = false;
  bool has_event_limit = false;
  bool really_waits = false;  // otherwise the runner ends each wait at once
  uint64_t pool_size = 128 << 20;
};

class BodyRunner {
 public:
  explicit BodyRunner(const RunnerOptions& options = {});

  // These reserve the tables that the programs need. Code stays until forget_code().
  layout::Body add(const SiteWork& work, DeadState dead = {}, RuntimeAddress site = RuntimeAddress(0x1000));
  layout::Body add(ir::Program program, DeadState dead = {});
  // Gives the frame its return handler, if it has a return program.
  std::shared_ptr<const CallFrame> add_frame(CallFrame frame);
  void forget_code();

  RunResult run(const layout::Body& body, ThreadRegisters registers = {});

  // The records since the last call.
  std::vector<Bytes> take_records();
  [[nodiscard]] std::vector<OwnedRow> rows() const;
  [[nodiscard]] layout::ProbeCounters counters(uint32_t probe) const;

  [[nodiscard]] layout::SharedHeader& header() const { return region_.as<layout::SharedHeader>(); }
  [[nodiscard]] layout::ThreadState& thread() const { return slot_.as<layout::ThreadState>(); }
  [[nodiscard]] const layout::Slot& slot() const { return slot_; }
  [[nodiscard]] layout::Pool pool() const;
  [[nodiscard]] const Environment& environment() const { return environment_; }
  [[nodiscard]] const layout::TableSpace& tables() const { return *tables_; }
  [[nodiscard]] layout::RingReader& ring() { return ring_; }
  // Of a stack with 32 MiB below it and 64 KiB above.
  [[nodiscard]] uint64_t stack_pointer() const;

 private:
  void reserve_tables(const ir::Program* program);
  void install(ByteView code, std::span<const layout::Fixup> fixups);

  Mapping region_;  // the header, then the code
  Mapping memory_;  // the slot, then the pool
  layout::Slot slot_;
  Mapping stack_;
  std::unique_ptr<layout::TableSpace> tables_ = std::make_unique<layout::TableSpace>();
  Environment environment_;
  layout::RingReader ring_;
  RuntimeAddress next_code_;
  std::vector<layout::Fixup> fixups_;
  RuntimeRange wait_;
  RuntimeAddress runtime_end_;
  size_t runtime_fixups_ = 0;
};

}  // namespace weft::codegen
