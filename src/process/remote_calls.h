#pragma once

#include <initializer_list>
#include <memory>

#include "process/memory.h"
#include "process/thread.h"

namespace weft::process {

// An address space, with a `syscall` instruction of the program's own to borrow.
struct RemoteSpace {
  Memory memory;
  RuntimeAddress system_call_instruction;

  Result<RuntimeAddress> find_system_call_instruction(pid_t task);
};

// Borrows a stopped thread to run calls in the target, and gives it back as it was.
class RemoteCalls {
 public:
  // Refuses if a seccomp filter might punish the thread for it.
  static Result<std::unique_ptr<RemoteCalls>> borrow(Thread& thread, RemoteSpace& space, Waiter& waiter);
  RemoteCalls(const RemoteCalls&) = delete;
  RemoteCalls& operator=(const RemoteCalls&) = delete;
  ~RemoteCalls();

  // `name` is for the error.
  Result<uint64_t> system_call(std::string_view name, long number, std::initializer_list<uint64_t> arguments);
  Result<void> unmap(RuntimeRange range);
  // For a function without arguments.
  Result<uint64_t> call_function(RuntimeAddress function);
  // Puts up to 128 bytes on the thread's stack, below all that is in use.
  Result<RuntimeAddress> lend(ByteView bytes);

 private:
  RemoteCalls(Thread& thread, RemoteSpace& space, Waiter& waiter, bool seccomp_suspended);

  Result<void> run_until(Event::Kind wanted);
  void abort_restartable_sequence();
  [[nodiscard]] Registers fresh_registers() const;

  Thread& thread_;
  RemoteSpace& space_;
  Waiter& waiter_;
  Registers saved_registers_;
  uint64_t saved_mask_;
  bool seccomp_suspended_;
  bool has_run_ = false;
};

}  // namespace weft::process
