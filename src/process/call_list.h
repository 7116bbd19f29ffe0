// Has a forked child make a list of system calls at one go, in a routine that lies in the header of a code
// region. That takes one stop, where RemoteCalls takes two for each call. If the keeper dies meanwhile, the
// routine takes the child back to its program by itself.
#pragma once

#include <array>
#include <memory>
#include <span>

#include "process/remote_calls.h"

namespace weft::process {

class CallList {
 public:
  struct Call {
    uint64_t number = 0;
    std::array<uint64_t, 6> arguments{};
  };

  // The thread is its process's only one. Refuses if a seccomp filter might punish it.
  static Result<std::unique_ptr<CallList>> borrow(Thread& thread, const Memory& memory, Waiter& waiter,
                                                  RuntimeAddress region);
  CallList(const CallList&) = delete;
  CallList& operator=(const CallList&) = delete;
  ~CallList();

  // All of them are made, even after one has failed. `name` is for the error.
  Result<void> run(std::string_view name, std::span<const Call> calls);
  // Returns the descriptor, which a later call must close.
  Result<uint64_t> create_memory_file(uint64_t flags);
  // Last of all: `range` holds the routine. Returns false if it cannot be done so, as when a signal comes.
  bool unmap_own_region(RuntimeRange range);

 private:
  CallList(Thread& thread, const Memory& memory, Waiter& waiter, RuntimeAddress region,
           bool seccomp_suspended);

  Result<uint64_t> run_some(std::string_view name, std::span<const Call> calls, bool opens_file);
  Result<void> run_to_stop();
  [[nodiscard]] RuntimeAddress address_of(const char* label) const;

  Thread& thread_;
  const Memory& memory_;
  Waiter& waiter_;
  RuntimeAddress routine_;
  Registers saved_registers_;
  uint64_t saved_mask_;
  bool seccomp_suspended_;
};

}  // namespace weft::process
