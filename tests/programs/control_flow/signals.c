// Signals arrive while the program spends nearly all its time in the probes on `work`.
#include <dlfcn.h>
#include <execinfo.h>
#include <setjmp.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>

#include "testing.h"

enum { kSignals = 200, kIntervalMicroseconds = 300, kPageSize = 4096 };

static volatile long calls, signals;
static sigjmp_buf escape;
static void* outermost_return_address;
static pid_t sender;

// One instruction, so that a signal cannot come between the read and the write.
static inline void count_call(void) { __asm__ volatile("incq %0" : "+m"(calls)); }

PROBED long work(long number) {
  count_call();
  return number + 1;
}

PROBED long in_handler(long number) { return number + 1; }

static void next_signal(void) {
  signals = in_handler(signals);
  if (signals < kSignals) alarm_in(kIntervalMicroseconds);
}

PROBED void work_until_done(void) {
  for (long number = 0; signals < kSignals; number++) REQUIRE(work(number) == number + 1);
}

static void run_under_timer(void (*handler)(int, siginfo_t*, void*), int flags) {
  handle(SIGALRM, handler, flags);
  alarm_in(kIntervalMicroseconds);
  work_until_done();
}

static void call_work(int signal_number, siginfo_t* info, void* context) {
  REQUIRE(info->si_code == SI_KERNEL);
  REQUIRE(work(-5) == -4);
  next_signal();
}

static void handler_hits_probe(void) { run_under_timer(call_work, 0); }

// Room for the kernel's frame and one kilobyte more, above a page that cannot be touched.
static void small_alternate_stack(void) {
  size_t frame_size = getauxval(AT_MINSIGSTKSZ);
  size_t size = (frame_size != 0 ? frame_size : kPageSize) + 1024;
  char* memory = mmap(NULL, kPageSize + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  REQUIRE(mprotect(memory, kPageSize, PROT_NONE) == 0);
  REQUIRE(sigaltstack(&(stack_t){.ss_sp = memory + kPageSize, .ss_size = size}, NULL) == 0);
  run_under_timer(call_work, SA_ONSTACK);
}

static void take_backtrace(int signal_number, siginfo_t* info, void* context) {
  void* frames[32];
  Dl_info found;
  int depth = backtrace(frames, 32), complete = 0;
  REQUIRE(dladdr((void*)((ucontext_t*)context)->uc_mcontext.gregs[REG_RIP], &found) != 0);
  for (int index = 0; index < depth; index++) {
    REQUIRE(dladdr(frames[index], &found) != 0);
    complete |= frames[index] == outermost_return_address;
  }
  REQUIRE(complete);
  next_signal();
}

static void backtrace_in_handler(void) {
  // The first call loads the unwinder, which a handler must not do.
  void* frame = NULL;
  backtrace(&frame, 1);
  run_under_timer(take_backtrace, 0);
}

static void jump_out(int signal_number, siginfo_t* info, void* context) {
  signals = in_handler(signals);
  siglongjmp(escape, 1);
}

static void jump_out_of_handler(void) {
  sigsetjmp(escape, 1);
  if (signals < kSignals) run_under_timer(jump_out, 0);
}

static void check_order(int signal_number, siginfo_t* info, void* context) {
  REQUIRE(info->si_code == SI_QUEUE && info->si_pid == sender && info->si_value.sival_int == signals);
  signals = in_handler(signals);
}

// Bursts, so that some signals wait in the queue and others interrupt a probe.
static void queued_signals(void) {
  handle(SIGRTMIN, check_order, 0);
  mask_signal(SIG_BLOCK, SIGRTMIN);
  pid_t receiver = getpid();
  sender = fork();
  if (sender == 0) {
    for (int value = 0; value < kSignals; value++) {
      REQUIRE(sigqueue(receiver, SIGRTMIN, (union sigval){.sival_int = value}) == 0);
      if (value % 5 == 0) usleep(kIntervalMicroseconds);
    }
    _exit(0);
  }
  mask_signal(SIG_UNBLOCK, SIGRTMIN);
  work_until_done();
  REQUIRE(waitpid(sender, NULL, 0) == sender);
}

int main(int argc, char** argv) {
  const struct variant variants[] = {
      VARIANT(handler_hits_probe),  VARIANT(small_alternate_stack), VARIANT(backtrace_in_handler),
      VARIANT(jump_out_of_handler), VARIANT(queued_signals),
  };
  outermost_return_address = __builtin_return_address(0);
  RUN_VARIANT(argv, variants);
  sigset_t mask;
  REQUIRE(sigprocmask(SIG_BLOCK, NULL, &mask) == 0 && sigisemptyset(&mask));
  printf("%ld signals\n", signals);
  tally("calls", calls);
  return 0;
}
