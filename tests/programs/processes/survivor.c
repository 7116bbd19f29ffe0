// Two threads do the same work in rounds until the input ends, and check each round's result.
// A line of input is answered after a hundred more rounds.
#include <pthread.h>
#include <stdatomic.h>

#include "testing.h"

static atomic_int finished;
static atomic_long rounds;

PROBED long leaf(long number) { return 3 * number + 1; }
PROBED long relay(long number) { return leaf(number + 1); }
PROBED long outer(long number) { return number % 2 ? relay(number) : leaf(number + 1); }
PROBED long peek(const long* pointer) { return (long)pointer; }

#define TIMES_4(step) step step step step
#define TIMES_256(step) TIMES_4(TIMES_4(TIMES_4(TIMES_4(step))))

// Each of its calls has a return site of its own, which weft patches when a tail call first needs it.
PROBED long from_many_sites(long start) {
  long total = 0;
  TIMES_256(total += outer(start++);)
  return total;
}

static void* work(void* unused) {
  const long wild = 0x10000000;
  for (long start = 0; !finished; start++, rounds++) {
    REQUIRE(from_many_sites(start) == 3 * (256 * start + 256 * 257 / 2) + 256);
    REQUIRE(peek((const long*)wild) == wild);  // NOLINT(performance-no-int-to-ptr)
    if (start % 16 == 0) usleep(100);
  }
  return unused;
}

int main(void) {
  pthread_t threads[2];
  for (int index = 0; index < 2; index++) REQUIRE(pthread_create(&threads[index], NULL, work, NULL) == 0);
  say("ready");
  for (int has_line = 1; has_line;) {
    has_line = await_line();
    for (const long wanted = rounds + 100; rounds < wanted;) usleep(100);
    if (has_line) tally("rounds", rounds);
  }
  finished = 1;
  for (int index = 0; index < 2; index++) pthread_join(threads[index], NULL);
  say("done");
  return 0;
}
