// Four threads call `step` with 3, 200,000 times each, and make 20,000 system calls each.
#include <pthread.h>

#include "testing.h"

enum { kThreads = 4, kSteps = 200000 };

static pthread_barrier_t start;

PROBED void step(int amount) { KEEP(amount); }
PROBED void finish(const char* word) { KEEP(word); }

static void* take_steps(void* unused) {
  pthread_barrier_wait(&start);
  for (int turn = 0; turn < kSteps; turn++) {
    step(3);
    if (turn % 10 == 0) KEEP(getppid());
  }
  return unused;
}

int main(void) {
  pthread_t threads[kThreads];
  pthread_barrier_init(&start, NULL, kThreads);
  for (int index = 0; index < kThreads; index++) pthread_create(&threads[index], NULL, take_steps, NULL);
  for (int index = 0; index < kThreads; index++) pthread_join(threads[index], NULL);
  finish("done");
  KEEP(getpgid(0));
  return 0;
}
