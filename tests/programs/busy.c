// busy THREADS [timer]: each thread calls `step` with 0, 1, 2... and checks the results.
// For each line of input, it prints `ok` once every thread has made further calls.
#include <pthread.h>
#include <stdatomic.h>

#include "testing.h"

unsigned step(unsigned number);

enum { kMostThreads = 16, kCallsPerRound = 50 };

static struct {
  _Alignas(64) atomic_ulong rounds;
} progress[kMostThreads];
static atomic_int finished;

// Stays a while, so that weft often finds a signal frame on the stack.
static void on_timer(int signal_number, siginfo_t* info, void* context) {
  for (int turn = 0; turn < 100000; turn++) KEEP(turn);
  alarm_in(100);
}

static void* spin(void* rounds) {
  mask_signal(SIG_UNBLOCK, SIGALRM);
  for (unsigned number = 0; !finished; ++*(atomic_ulong*)rounds) {
    for (int call = 0; call < kCallsPerRound; call++, number++) REQUIRE(step(number) == number + 3);
  }
  return NULL;
}

static void await_progress(int threads) {
  unsigned long before[kMostThreads];
  for (int index = 0; index < threads; index++) before[index] = progress[index].rounds;
  for (int index = 0; index < threads; index++) {
    while (progress[index].rounds < before[index] + 2) usleep(100);
  }
}

int main(int argc, char** argv) {
  int count = atoi(argv[1]);
  pthread_t threads[kMostThreads];
  mask_signal(SIG_BLOCK, SIGALRM);
  handle(SIGALRM, on_timer, SA_RESTART);
  for (int index = 0; index < count; index++) {
    REQUIRE(pthread_create(&threads[index], NULL, spin, &progress[index].rounds) == 0);
  }
  if (argc > 2) alarm_in(100);
  say("ready");
  while (await_line()) {
    await_progress(count);
    say("ok");
  }
  finished = 1;
  for (int index = 0; index < count; index++) pthread_join(threads[index], NULL);
  say("done");
  return 0;
}
