// As service.c, under a seccomp filter that kills it for one system call. It waits for each line in poll,
// which the kernel continues with restart_syscall.
// `indirect` makes that call through syscall(), whose code does not tell which one it is.
//   filtered now CALL | filtered later CALL | filtered indirect CALL | filtered exec COMMAND...
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "testing.h"

enum { kNoCall = 9999 };

PROBED long work(long number) { return number * 3 + 1; }

// getpgid fails, which shows that the filter is in force.
static void install_filter(unsigned deadly_call) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, deadly_call, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getpgid, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EDOM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  struct sock_fprog filter = {sizeof rules / sizeof rules[0], rules};
  REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}

int main(int argc, char** argv) {
  REQUIRE(argc >= 3);
  if (strcmp(argv[1], "exec") == 0) {
    install_filter(kNoCall);
    execv(argv[2], argv + 2);
    return 127;
  }
  if (strcmp(argv[1], "later") == 0) {
    say("ready");
    REQUIRE(await_line());
  }
  const int is_indirect = strcmp(argv[1], "indirect") == 0;
  install_filter((unsigned)strtoul(argv[2], NULL, 10));
  say("ready");
  for (long total = 0;;) {
    struct pollfd input = {STDIN_FILENO, POLLIN, 0};
    REQUIRE((is_indirect ? syscall(SYS_poll, &input, 1, 600000) : poll(&input, 1, 600000)) == 1);
    REQUIRE(getpgid(0) == -1 && errno == EDOM);
    if (!await_line()) return 0;
    for (long number = 0; number < 100; number++) total += work(number);
    printf("%ld\n", total);
    fflush(stdout);
  }
}
