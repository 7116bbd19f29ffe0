// A child that shares the program's memory is there before weft. For each line of input, each calls `work`
// once.
#include <sched.h>
#include <sys/wait.h>

#include "testing.h"

static char child_stack[1 << 16];
static int requests[2];
static int answers[2];

PROBED void work(void) { KEEP(0); }

static int serve(void* unused) {
  close(requests[1]);
  for (char byte = 0; read(requests[0], &byte, 1) == 1;) {
    work();
    if (write(answers[1], &byte, 1) != 1) return 1;
  }
  return 0;
}

int main(void) {
  REQUIRE(pipe(requests) == 0 && pipe(answers) == 0);
  const pid_t child = clone(serve, child_stack + sizeof child_stack, CLONE_VM | SIGCHLD, NULL);
  close(answers[1]);
  say("ready");
  for (char byte = 0; await_line(); say("done")) {
    work();
    REQUIRE(write(requests[1], &byte, 1) == 1 && read(answers[0], &byte, 1) == 1);
  }
  close(requests[1]);
  int status = 1;
  REQUIRE(waitpid(child, &status, 0) == child && status == 0);
  return 0;
}
