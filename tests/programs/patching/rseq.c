#include <sys/rseq.h>

#include "testing.h"

int restartable_add(void* descriptor_slot, long* counter, int must_abort);

static void on_timer(int signal_number, siginfo_t* info, void* context) { alarm_in(1000); }

int main(void) {
  REQUIRE(__rseq_size > 0);
  struct rseq* area = (struct rseq*)((char*)__builtin_thread_pointer() + __rseq_offset);
  long counter = 0, calls = 0;
  handle(SIGALRM, on_timer, SA_RESTART);
  alarm_in(1000);
  for (int round = 0; round < 20; round++) {
    REQUIRE(restartable_add(&area->rseq_cs, &counter, 1) == 0);
    calls += 2;
    while (!restartable_add(&area->rseq_cs, &counter, 0)) calls++;
  }
  printf("%ld\n", counter);
  tally("calls", calls);
  return 0;
}
