// A target to attach to: for each line of input, it calls `work` with 0 to 99 and prints the running total.
#include "testing.h"

PROBED long work(long number) { return number * 3 + 1; }

int main(void) {
  long total = 0;
  say("ready");
  while (await_line()) {
    for (long number = 0; number < 100; number++) total += work(number);
    printf("%ld\n", total);
    fflush(stdout);
  }
  return 0;
}
