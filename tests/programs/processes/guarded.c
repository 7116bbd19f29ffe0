// As service.c, after doing something that gets in a tracer's way. It makes no system call but read, write
// and exit from then on.
#include <asm/prctl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "testing.h"

static int checks_gs;
static long own_gs_area[1024];

PROBED long work(long number) { return number * 3 + 1; }

#define ALLOW(call) \
  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

static void seccomp_filter(void) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      ALLOW(SYS_read),
      ALLOW(SYS_write),
      ALLOW(SYS_exit),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
  };
  struct sock_fprog filter = {sizeof rules / sizeof rules[0], rules};
  REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}

// This mode also makes rdtsc fault.
static void seccomp_strict(void) { REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0); }

static void traced_by_parent(void) { REQUIRE(ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0); }
static void not_dumpable(void) { REQUIRE(prctl(PR_SET_DUMPABLE, 0) == 0); }
static void no_free_descriptor(void) { REQUIRE(setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, 3}) == 0); }
static void no_free_memory(void) { REQUIRE(setrlimit(RLIMIT_AS, &(struct rlimit){0, 0}) == 0); }
static void no_file_may_grow(void) { REQUIRE(setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, 0}) == 0); }

static void uses_gs(void) {
  REQUIRE(syscall(SYS_arch_prctl, ARCH_SET_GS, own_gs_area) == 0);
  own_gs_area[0] = 42;
  checks_gs = 1;
}

static void check_gs(void) {
  long first = 0;
  __asm__ volatile("mov %%gs:0, %0" : "=r"(first));
  REQUIRE(first == 42);
  for (int index = 1; index < 1024; index++) REQUIRE(own_gs_area[index] == 0);
}

int main(int argc, char** argv) {
  const struct variant variants[] = {
      VARIANT(seccomp_filter),     VARIANT(seccomp_strict), VARIANT(traced_by_parent), VARIANT(not_dumpable),
      VARIANT(no_free_descriptor), VARIANT(no_free_memory), VARIANT(no_file_may_grow), VARIANT(uses_gs),
  };
  static char buffer[BUFSIZ];
  long total = 0;
  setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
  RUN_VARIANT(argv, variants);
  say("ready");
  while (await_line()) {
    for (long number = 0; number < 100; number++) total += work(number);
    if (checks_gs) check_gs();
    printf("%ld\n", total);
    fflush(stdout);
  }
  return (int)syscall(SYS_exit, 0);
}
