// For each line of its input, calls `calls_all` with 1 to 100.
#include "testing.h"

long calls_all(long number);

int main(void) {
  say("ready");
  while (await_line()) {
    long sum = 0;
    for (long number = 1; number <= 100; number++) sum += calls_all(number);
    printf("%ld\n", sum);
    fflush(stdout);
  }
  return 0;
}
