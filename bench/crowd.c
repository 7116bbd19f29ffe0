// crowd THREADS CALLS: workers call `work` CALLS times and block. One thread goes on calling `tick` and
// `tock`, and watches the clock. The program prints its pid, then for each line of input the longest pause
// since the last, in ns.
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static long calls;
static pthread_barrier_t all_have_worked;
static atomic_long longest_pause_ns;
static volatile long sink;

__attribute__((noinline)) void work(long id, long number) { sink = id + number; }
__attribute__((noinline)) void tick(long number) { sink = number; }
__attribute__((noinline)) void tock(long number) { sink = -number; }

static long now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void* work_and_block(void* id) {
  for (long number = 0; number < calls; number++) work((long)id, number);
  pthread_barrier_wait(&all_have_worked);
  for (;;) pause();
}

static void* watch_the_clock(void* unused) {
  for (long before = now_ns();;) {
    tick(before);
    tock(before);
    const long now = now_ns();
    if (now - before > longest_pause_ns) longest_pause_ns = now - before;
    before = now;
  }
  return unused;
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const long workers = atol(argv[1]) - 2;  // the main thread blocks too
  calls = atol(argv[2]);
  pthread_t thread;
  pthread_barrier_init(&all_have_worked, NULL, (unsigned)workers + 1);
  for (long id = 0; id < workers; id++) {
    if (pthread_create(&thread, NULL, work_and_block, (void*)id) != 0) return 1;
  }
  pthread_barrier_wait(&all_have_worked);
  if (pthread_create(&thread, NULL, watch_the_clock, NULL) != 0) return 1;
  setlinebuf(stdout);
  printf("%d\n", getpid());
  for (char line[16]; fgets(line, sizeof line, stdin) != NULL;) {
    usleep(1000);  // a pause that has just ended may not be noted yet
    printf("%ld\n", atomic_exchange(&longest_pause_ns, 0));
  }
  return 0;
}
