#include "features/locks/x86_64/other_wait_work.h"

#include <linux/futex.h>
#include <sys/syscall.h>

#include <cerrno>

#include "features/locks/x86_64/lock_code.h"

namespace weft::codegen {
namespace {

using layout::OtherWait;

class OtherWaitCounter final : public BuiltIn {
 public:
  explicit OtherWaitCounter(WaitSite kind) : kind_(kind) {}

  [[nodiscard]] RegisterMask reads() const override {
    RegisterMask mask;
    for (const Register name : {Register::rax, Register::rdx, Register::rsi, Register::rdi})
      mask.set(static_cast<size_t>(name));
    return mask;
  }

  void emit(const BuiltInSite& site) const override {
    if (site.paused) return;
    Emitter& code = site.code;
    const Label done = code.newLabel();
    const auto index = static_cast<size_t>(leave_unless_waiting(site, done));
    code.inc(in_thread_locks(code, offsetof(layout::ThreadLocks, other_waits) + index * sizeof(uint64_t),
                             sizeof(uint64_t)));
    code.bind(done);
  }

 private:
  static void leave_unless_futex_waits(const BuiltInSite& site, Register operation, const Label& done) {
    Emitter& code = site.code;
    const Label waits = code.newLabel();
    site.load_register(rcx, operation);
    code.and_(ecx, FUTEX_CMD_MASK);
    for (const int command : {FUTEX_WAIT, FUTEX_WAIT_BITSET, FUTEX_LOCK_PI, FUTEX_LOCK_PI2}) {
      code.cmp(ecx, command);
      code.je(waits);
    }
    code.jmp(done);
    code.bind(waits);
  }

  [[nodiscard]] OtherWait leave_unless_waiting(const BuiltInSite& site, const Label& done) const {
    Emitter& code = site.code;
    switch (kind_) {
      case WaitSite::after_futex_call:
        site.load_register(rcx, Register::rax);
        code.cmp(ecx, -EAGAIN);
        code.je(done);
        leave_unless_futex_waits(site, Register::rsi, done);
        return OtherWait::futex;
      case WaitSite::syscall_function:
        site.load_register(rcx, Register::rdi);
        code.cmp(ecx, SYS_futex);
        code.jne(done);
        leave_unless_futex_waits(site, Register::rdx, done);
        return OtherWait::futex;
      case WaitSite::semaphore_wait:
        // In glibc and in musl, its value comes first. Musl marks an empty one that has waiters as negative.
        site.load_register(rcx, Register::rdi);
        code.on_fault(done);
        code.cmp(x86::dword_ptr(rcx), 0);
        code.jg(done);
        return OtherWait::semaphore;
      case WaitSite::library_lock_wait:
        break;
    }
    return OtherWait::inside_library;
  }

  WaitSite kind_;
};

}  // namespace

std::shared_ptr<const BuiltIn> other_wait_work(WaitSite site) {
  return std::make_shared<OtherWaitCounter>(site);
}

}  // namespace weft::codegen
