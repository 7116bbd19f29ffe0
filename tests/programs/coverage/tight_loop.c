// After a line of input, calls `work` as fast as it can until SIGUSR1, and then says how often.
#include "testing.h"

static volatile long sink;
static volatile sig_atomic_t is_over;

PROBED void work(long number) { sink += number; }

static void end(int number) { is_over = number; }

int main(void) {
  REQUIRE(signal(SIGUSR1, end) != SIG_ERR);
  say("ready");
  await_line();
  say("running");
  long calls = 0;
  while (!is_over) work(calls++);
  printf("%ld\n", calls);
  return 0;
}
