// nested ROUNDS: calls inside calls, with a mark before, in and after each, and no time in between.
#include <sys/syscall.h>

#include "testing.h"

PROBED void in_main(void) { KEEP(0); }
PROBED void in_outer(void) { KEEP(0); }
PROBED void in_inner(void) { KEEP(0); }
PROBED void empty(void) { KEEP(0); }

PROBED void inner(void) {
  in_inner();
  empty();
  KEEP(0);
}

PROBED void outer(void) {
  in_outer();
  inner();
  inner();
  empty();
  in_outer();
  KEEP(0);
}

PROBED void asks_kernel(void) { REQUIRE(syscall(SYS_getppid) > 0); }

int main(int argc, char** argv) {
  for (long round = atol(argv[1]); round > 0; round--) {
    in_main();
    outer();
    in_main();
    asks_kernel();
  }
  return 0;
}
