// A process, debugged through the keeper.
#pragma once

#include <deque>
#include <set>

#include "gdb/inferior.h"
#include "gdb/process/process_engine.h"
#include "process/command.h"

namespace weft::gdb {

class ProcessInferior final : public Inferior {
 public:
  struct Options {
    // One of the two.
    std::vector<std::string> command;
    int32_t pid = 0;

    TracepointMode mode = TracepointMode::any;
    Notify notify;
    std::optional<uint64_t> memory_limit;
  };

  // A command waits before its first instruction. A running process is not stopped until GDB comes. It forks.
  static Result<std::unique_ptr<ProcessInferior>> create(const Options& options);
  // Lets the process go. Returns the status of a launched command, for which it `waits` or not.
  int finish(bool waits);

  [[nodiscard]] int32_t pid() const override { return keeper_.pid; }
  [[nodiscard]] bool was_launched() const override { return command_ != nullptr; }
  TraceEngine& trace_engine() override { return engine_; }

  Result<Stop> connect() override;
  void disconnect(bool goes_on_tracing) override;
  Result<void> kill() override;

  [[nodiscard]] int descriptor() const override { return has_ended_ ? -1 : events_.get(); }
  Result<std::optional<Stop>> poll() override;
  Result<void> resume(const std::vector<ThreadAction>& actions) override;
  void interrupt() override;
  void set_signal_policy(uint64_t unreported, uint64_t discarded) override;

  Result<std::vector<InferiorThread>> threads() override;
  bool has_thread(int32_t tid) override;
  Result<RegisterFile> read_registers(int32_t tid) override;
  Result<void> write_registers(int32_t tid, const RegisterFile& registers) override;
  Result<Bytes> read_memory(RuntimeAddress address, size_t size) override;
  Result<void> write_memory(RuntimeAddress address, ByteView bytes) override;
  Result<void> set_breakpoint(RuntimeAddress address, bool inserted) override;
  Result<uint64_t> thread_local_address(int32_t tid, uint64_t link_map, uint64_t offset) override;
  Result<Bytes> signal_info(int32_t tid) override;

 private:
  ProcessInferior(std::unique_ptr<process::KeeperLink> link, std::unique_ptr<process::Command> command,
                  const Options& options);

  Result<void> start(const Options& options);
  Result<void> seize(bool awaits_exec);
  Result<void> await_exec(const std::string& name);
  [[nodiscard]] bool is_gone() const;
  void take_reports();
  void on_new_target(const process::NewTarget& target);
  void on_halted(const process::Halted& halted);
  void on_ended(const process::TargetEnded& ended);
  void run_without_gdb();
  void leave_target();

  std::unique_ptr<process::KeeperLink> link_;
  std::unique_ptr<process::Command> command_;
  Notify notify_;
  KeeperClient keeper_;
  ProcessEngine engine_;
  Descriptor process_;  // a pidfd
  Descriptor events_;   // readable when that or the keeper's socket is
  std::deque<Stop> stops_;
  Result<void> status_;
  std::set<RuntimeAddress> breakpoints_;
  process::debug::SetSignalPolicy policy_;
  std::optional<process::debug::ThreadAction> held_signal_;  // reported, and neither passed on nor dropped
  bool is_at_start_ = false;
  bool has_gdb_ = false;
  bool has_ended_ = false;
};

}  // namespace weft::gdb
