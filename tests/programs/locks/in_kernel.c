// Makes one thread wait for a mutex of the kernel. A reader of a terminal holds one while it waits for input.
#include <pty.h>
#include <sys/uio.h>
#include <termios.h>

#include "locks/schedule.h"

enum { ROUNDS = 5, DELAY_NS = 20000000 };

static int master;
static int terminal;

static void read_byte(void) {
  char byte = 0;
  const struct iovec part = {&byte, 1};
  REQUIRE(readv(terminal, &part, 1) == 1);
}

int main(void) {
  struct termios raw = {0};
  cfmakeraw(&raw);
  REQUIRE(openpty(&master, &terminal, NULL, &raw, NULL) == 0);
  const long before = read_clock(CLOCK_MONOTONIC);
  for (int round = 0; round < ROUNDS; round++) {
    struct waiter readers[2];
    for (int index = 0; index < 2; index++) {
      start(&readers[index], read_byte);
      while (!is_asleep_in(SYS_readv, readers[index].tid)) sleep_ns(50000);
    }
    sleep_ns(DELAY_NS);
    REQUIRE(write(master, "ab", 2) == 2);
    for (int index = 0; index < 2; index++) join(&readers[index]);
  }
  tally("elapsed_ns", read_clock(CLOCK_MONOTONIC) - before);
}
