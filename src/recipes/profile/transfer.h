// A system call that moves bytes, and that gave up half way because its thread was woken.
#pragma once

#include <sys/types.h>
#include <sys/user.h>

#include <deque>
#include <optional>

namespace weft::recipes::profiling {

// The rest is moved one buffer at a time, so that nothing is written to the target's memory.
class Transfer {
 public:
  // `registers` are those of a thread that has stopped on its way out of the kernel.
  static std::optional<Transfer> cut_short_in(pid_t tid, const user_regs_struct& registers);

  [[nodiscard]] bool is_whole() const { return rest_.empty(); }
  [[nodiscard]] user_regs_struct next_call() const;
  void advance(unsigned long long count);
  void note_failure(int cause);
  // What the program is to find, as if its own call had moved all so far.
  [[nodiscard]] const user_regs_struct& outcome() const { return outcome_; }

 private:
  // As an iovec.
  struct Piece {
    unsigned long long address = 0;
    unsigned long long size = 0;
  };

  explicit Transfer(const user_regs_struct& registers) : outcome_(registers), call_(registers) {}
  bool take_pieces(pid_t tid, unsigned long long list, unsigned long long count);
  bool take_message(pid_t tid, unsigned long long call);
  bool take_arguments(pid_t tid);
  [[nodiscard]] bool was_to_be_whole(pid_t tid) const;

  user_regs_struct outcome_;
  user_regs_struct call_;  // for one buffer, which is still to be filled in
  std::deque<Piece> rest_;
};

}  // namespace weft::recipes::profiling
