// Passes pointers that it never reads itself, and prints what became of its signal handlers and mask.
#include <limits.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "testing.h"

enum { kPageSize = 4096 };

static const int kSignals[] = {SIGSEGV, SIGBUS, SIGTRAP, SIGFPE};
#define FOR_EACH_SIGNAL for (const int* number = kSignals; number < kSignals + 4; number++)

static char *last_bytes, *protected_page, *unmapped_page, *truncated_file;

PROBED void takes_pointer(const long* pointer) { KEEP(pointer); }
PROBED void takes_text(const char* text) { KEEP(text); }
PROBED void takes_divisor(long dividend, long divisor) { KEEP(dividend + divisor); }

static void first_handler(int signal_number, siginfo_t* info, void* context) {
  printf("first handler: signal %d, code %d\n", signal_number, info->si_code);
}

static void second_handler(int signal_number, siginfo_t* info, void* context) {
  printf("second handler: signal %d, code %d\n", signal_number, info->si_code);
}

static void print_signal_state(void) {
  sigset_t mask, pending;
  pthread_sigmask(SIG_BLOCK, NULL, &mask);
  sigpending(&pending);
  FOR_EACH_SIGNAL {
    struct sigaction action;
    sigaction(*number, NULL, &action);
    printf("signal %d: first %d, second %d, ignored %d, flags %x, masks itself %d, blocked %d, pending %d\n",
           *number, action.sa_sigaction == first_handler, action.sa_sigaction == second_handler,
           action.sa_handler == SIG_IGN, action.sa_flags, sigismember(&action.sa_mask, *number),
           sigismember(&mask, *number), sigismember(&pending, *number));
  }
}

// Of these ten pointers, the first and the last can be read.
static void pass_everything(void) {
  long good = 7;
  const void* pointers[] = {
      &good,          NULL,           (void*)8,           unmapped_page,
      protected_page, truncated_file, (void*)(1UL << 63), (void*)-4096L,
      last_bytes + 4, &good,
  };
  for (int index = 0; index < 10; index++) takes_pointer(pointers[index]);
  takes_text(last_bytes);
  takes_text(truncated_file);
  takes_text(NULL);
  takes_divisor(84, 2);
  takes_divisor(1, 0);
  takes_divisor(LONG_MIN, -1);
  print_signal_state();
}

static void handle_all(void (*handler)(int, siginfo_t*, void*), int flags) {
  FOR_EACH_SIGNAL handle(*number, handler, flags);
}

static void mask_all(int how) { FOR_EACH_SIGNAL mask_signal(how, *number); }

static void raise_all(void) { FOR_EACH_SIGNAL raise(*number); }

static void by_default(void) { pass_everything(); }

static void handled(void) {
  handle_all(first_handler, SA_RESETHAND);
  pass_everything();
  raise_all();
}

static void ignored(void) {
  FOR_EACH_SIGNAL signal(*number, SIG_IGN);
  pass_everything();
  raise_all();
}

static void blocked(void) {
  mask_all(SIG_BLOCK);
  pass_everything();
}

static void handled_and_blocked(void) {
  handle_all(first_handler, SA_RESTART | SA_NODEFER);
  blocked();
  mask_all(SIG_UNBLOCK);
  raise_all();
}

static void changed_between_faults(void) {
  handled_and_blocked();
  handle_all(second_handler, SA_ONSTACK);
  blocked();
  mask_all(SIG_UNBLOCK);
  pass_everything();
  raise_all();
}

// The kernel's own structure. It is copied from another signal's, for the C library's way back from a
// handler.
static void through_syscall(void) {
  unsigned long action[4], mask = 0;
  handle(SIGUSR1, first_handler, 0);
  REQUIRE(syscall(SYS_rt_sigaction, SIGUSR1, NULL, action, sizeof mask) == 0);
  FOR_EACH_SIGNAL {
    REQUIRE(syscall(SYS_rt_sigaction, *number, action, NULL, sizeof mask) == 0);
    mask |= 1UL << (*number - 1);
  }
  for (int how = SIG_BLOCK; how <= SIG_UNBLOCK; how++) {
    REQUIRE(syscall(SYS_rt_sigprocmask, how, &mask, NULL, sizeof mask) == 0);
    REQUIRE(syscall(SYS_rt_sigprocmask, -1, unmapped_page, NULL, sizeof mask) == -1);
    pass_everything();
  }
  raise_all();
}

static void pass_in_handler(int signal_number, siginfo_t* info, void* context) { pass_everything(); }

static void inside_handlers(void) {
  handle_all(pass_in_handler, 0);
  raise_all();
  raise_all();
}

static void* block_and_pass(void* unused) {
  blocked();
  return NULL;
}

static void blocked_in_one_thread(void) {
  pthread_t thread;
  handle_all(first_handler, 0);
  REQUIRE(pthread_create(&thread, NULL, block_and_pass, NULL) == 0);
  pthread_join(thread, NULL);
  raise_all();
}

static void make_bad_memory(void) {
  // A hole of one page between two mappings is too small for anything that weft might map.
  char* pages = mmap(NULL, 4L * kPageSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  protected_page = pages + kPageSize;
  last_bytes = strcpy(protected_page - 8, "the end");
  REQUIRE(mprotect(protected_page, kPageSize, PROT_NONE) == 0);
  truncated_file = mmap(NULL, kPageSize, PROT_READ, MAP_SHARED, memfd_create("empty", 0), 0);
  REQUIRE(truncated_file != MAP_FAILED);
  unmapped_page = protected_page + kPageSize;
  REQUIRE(munmap(unmapped_page, kPageSize) == 0);
}

int main(int argc, char** argv) {
  const struct variant variants[] = {
      VARIANT(by_default),
      VARIANT(handled),
      VARIANT(ignored),
      VARIANT(blocked),
      VARIANT(handled_and_blocked),
      VARIANT(changed_between_faults),
      VARIANT(through_syscall),
      VARIANT(inside_handlers),
      VARIANT(blocked_in_one_thread),
  };
  make_bad_memory();
  return RUN_VARIANT(argv, variants);
}
