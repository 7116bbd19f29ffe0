// A process for GDB's server that exists only as data. Its tracepoints are hit in the interpreter.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <map>

#include "gdb/inferior.h"
#include "gdb/trace_engine.h"
#include "layout/shared_header.h"
#include "support/back_ends.h"
#include "support/checks.h"
#include "trace/records.h"

namespace weft::fuzz {

class FakeEngine final : public gdb::TraceEngine {
 public:
  explicit FakeEngine(bool is_kernel) : is_kernel_(is_kernel) {}

  [[nodiscard]] bool is_kernel() const override { return is_kernel_; }
  [[nodiscard]] bool is_drained_last(int32_t tid) const override { return tid == records_.rbegin()->first; }

  Result<void> install(std::span<const gdb::TraceSite> sites) override {
    if (std::ranges::count(sites, RuntimeAddress(), &gdb::TraceSite::address) != 0)
      return error("gdb.target_gone");
    sites_.insert(sites_.end(), sites.begin(), sites.end());
    return {};
  }
  Result<void> remove_all() override {
    sites_.clear();
    return {};
  }

  [[nodiscard]] uint64_t variable(uint32_t index) const override {
    const auto found = machine_.variables.find(checked(index));
    return found != machine_.variables.end() ? found->second : 0;
  }
  void set_variable(uint32_t index, uint64_t value) override { machine_.variables[checked(index)] = value; }
  [[nodiscard]] gdb::TraceLosses losses() override { return losses_; }

  void drain(const RecordVisitor& visit) override {
    for (const auto& [tid, records] : records_) visit(tid, records);
    records_.clear();
  }

  void hit_all(int32_t tid, bool is_ring_full) {
    machine_.ring_is_full = is_ring_full;
    for (const gdb::TraceSite& site : sites_) {
      machine_.ticks++;
      const ir::Effects effects = fuzz::interpret(*site.program, machine_);
      for (const Bytes& record : effects.events) append(records_[tid], record);
      losses_.frames += effects.lost;
      losses_.faults += effects.faults;
    }
  }

  // As a target can, which writes to its ring.
  void forge_record(int32_t tid, ByteView bytes) {
    if (const auto frame = trace::first_record(bytes)) append(records_[tid], bytes.first(frame->size));
  }

  [[nodiscard]] const ir::Machine& machine() const { return machine_; }

 private:
  static uint32_t checked(uint32_t index) {
    require(index >= layout::kFirstUserVariable && index < layout::kVariableCount, "a variable exists");
    return index;
  }

  bool is_kernel_;
  std::vector<gdb::TraceSite> sites_;
  ir::Machine machine_ = sample_machine();
  std::map<int32_t, Bytes> records_;
  gdb::TraceLosses losses_;
};

class FakeInferior final : public gdb::Inferior {
 public:
  explicit FakeInferior(bool is_kernel) : engine_(is_kernel) {}

  // What the server reads in /proc is then the fuzzer's own.
  [[nodiscard]] int32_t pid() const override { return engine_.is_kernel() ? 0 : getpid(); }
  [[nodiscard]] std::optional<RuntimeAddress> load_address() const override {
    return engine_.is_kernel() ? std::optional(RuntimeAddress(0x1000)) : std::nullopt;
  }
  FakeEngine& trace_engine() override { return engine_; }

  Result<gdb::Stop> connect() override { return gdb::Stop{.tid = 1}; }
  void disconnect(bool /*goes_on_tracing*/) override {}
  Result<void> kill() override { return {}; }
  Result<std::optional<gdb::Stop>> poll() override { return std::exchange(stop_, std::nullopt); }
  void interrupt() override { stop_ = {gdb::Stop::Kind::signal, 1, SIGINT}; }

  // The signal that it is given decides how it stops. After SIGSTOP, it runs until it is interrupted.
  Result<void> resume(const std::vector<gdb::ThreadAction>& actions) override {
    const int signal = actions.at(0).signal;
    for (const int32_t tid : {1, 2, 1}) engine_.hit_all(tid, signal == SIGPIPE);
    if (signal != SIGSTOP) stop_ = {static_cast<gdb::Stop::Kind>(signal % 5), 2, signal};
    return {};
  }

  Result<std::vector<gdb::InferiorThread>> threads() override {
    return std::vector<gdb::InferiorThread>{{1, "main"}, {2, "<\xff'"}};
  }
  Result<gdb::RegisterFile> read_registers(int32_t tid) override {
    if (!has_thread(tid)) return error("gdb.no_such_thread", {{"tid", tid}});
    return registers_;
  }
  Result<void> write_registers(int32_t /*tid*/, const gdb::RegisterFile& registers) override {
    registers_ = registers;
    return {};
  }

  Result<Bytes> read_memory(RuntimeAddress address, size_t size) override {
    Bytes bytes;
    for (size_t offset = 0; offset < std::min<size_t>(size, kPageSize); offset++) {
      const std::optional<uint8_t> byte = engine_.machine().read_byte(address.value + offset);
      if (!byte) break;
      bytes.push_back(*byte);
    }
    return bytes;
  }
  Result<void> write_memory(RuntimeAddress address, ByteView /*bytes*/) override { return check(address); }
  Result<void> set_breakpoint(RuntimeAddress address, bool /*inserted*/) override { return check(address); }

 private:
  [[nodiscard]] Result<void> check(RuntimeAddress address) const {
    return engine_.machine().read_byte(address.value) ? Result<void>() : error("gdb.target_gone");
  }

  FakeEngine engine_;
  gdb::RegisterFile registers_;
  std::optional<gdb::Stop> stop_;
};

}  // namespace weft::fuzz
