// Works under a periodic timer that is faster than a signal's way through a tracer.
#include "testing.h"

static volatile sig_atomic_t ticks;

static void on_timer(int signal_number, siginfo_t* info, void* context) { ticks = 1; }

PROBED unsigned long step(unsigned long number) { return number * 3; }

static void set_period(long microseconds) {
  struct itimerval timer = {{0, microseconds}, {0, microseconds}};
  REQUIRE(setitimer(ITIMER_REAL, &timer, NULL) == 0);
}

int main(void) {
  handle(SIGALRM, on_timer, SA_RESTART);
  set_period(20);
  unsigned long sum = 0;
  for (unsigned long round = 0; round < 1000; round++) {
    sum += step(round);
    for (int turn = 0; turn < 20000; turn++) KEEP(turn);
    sigset_t mask;
    if (round % 100 == 0) REQUIRE(sigprocmask(SIG_BLOCK, NULL, &mask) == 0 && !sigismember(&mask, SIGALRM));
  }
  set_period(0);
  printf("%lu %d\n", sum, ticks);
  return 0;
}
