// footprint VARIANT THREADS CALLS: does what makes a tracer's memory hurt, and tallies its own in KiB.
#include <pthread.h>
#include <sys/mman.h>

#include "testing.h"

enum { kMostThreads = 4000 };

static long thread_count, calls;
static pthread_t threads[kMostThreads];
static pthread_barrier_t all_there;
static pthread_mutex_t locks[1 << 16];

PROBED long work(long thread, long number) { return thread + number; }
PROBED void never(void) { say("never"); }

PROBED long descend(long depth) {
  const long below = depth > 0 ? descend(depth - 1) : 0;
  KEEP(below);
  return below + 1;
}

static void tally_memory(void) {
  FILE* status = fopen("/proc/self/status", "r");
  REQUIRE(status != NULL);
  for (char line[256]; fgets(line, sizeof line, status) != NULL;) {
    if (strncmp(line, "VmPeak:", 7) == 0) tally("mapped", atol(line + 7));
    if (strncmp(line, "VmHWM:", 6) == 0) tally("resident", atol(line + 6));
  }
  fclose(status);
}

static void* worker(void* index) {
  for (long number = 0; number < calls; number++) REQUIRE(work((long)index, number) == (long)index + number);
  return NULL;
}

static void* work_with_all_alive(void* index) {
  pthread_barrier_wait(&all_there);
  worker(index);
  // This runs a hook of weft's.
  mask_signal(SIG_BLOCK, SIGUSR1);
  pthread_barrier_wait(&all_there);
  return NULL;
}

static void* lock_with_all_alive(void* index) {
  for (long number = 0; number < calls; number++) {
    pthread_mutex_t* lock = &locks[((long)index * calls + number) % (1 << 16)];
    REQUIRE(pthread_mutex_lock(lock) == 0 && pthread_mutex_unlock(lock) == 0);
  }
  pthread_barrier_wait(&all_there);
  return NULL;
}

static void* descend_with_all_alive(void* unused) {
  REQUIRE(descend(calls - 1) == calls);
  pthread_barrier_wait(&all_there);
  return unused;
}

static void start(long index, void* (*function)(void*), size_t stack_size) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_size);
  REQUIRE(pthread_create(&threads[index % kMostThreads], &attributes, function, (void*)index) == 0);
  pthread_attr_destroy(&attributes);
}

static void run_all(void* (*function)(void*), size_t stack_size) {
  pthread_barrier_init(&all_there, NULL, thread_count);
  for (long index = 0; index < thread_count; index++) start(index, function, stack_size);
  for (long index = 0; index < thread_count; index++) pthread_join(threads[index], NULL);
}

static void together(void) { run_all(work_with_all_alive, 1 << 16); }
static void locking(void) { run_all(lock_with_all_alive, 1 << 16); }
static void deep(void) { run_all(descend_with_all_alive, 16 << 20); }

static void one_after_another(void) {
  for (long index = 0; index < thread_count; index++) {
    start(index, worker, 1 << 16);
    pthread_join(threads[index % kMostThreads], NULL);
  }
}

static void pinned_first(void) {
  REQUIRE(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
  together();
}

static void pinned_last(void) {
  together();
  REQUIRE(mlockall(MCL_CURRENT) == 0);
}

static void allocates(void) {
  together();
  void* volatile block = malloc(800 << 20);
  REQUIRE(block != NULL);
  free(block);
}

// With FOOTPRINT_WAITS, it does all that once for each line of input.
int main(int argc, char** argv) {
  const struct variant variants[] = {
      VARIANT(together),     VARIANT(locking),     VARIANT(deep),      VARIANT(one_after_another),
      VARIANT(pinned_first), VARIANT(pinned_last), VARIANT(allocates),
  };
  if (argc != 4) never();
  thread_count = atol(argv[2]);
  calls = atol(argv[3]);
  if (getenv("FOOTPRINT_WAITS") == NULL) {
    RUN_VARIANT(argv, variants);
  } else {
    for (say("ready"); await_line(); say("done")) RUN_VARIANT(argv, variants);
  }
  tally_memory();
  say("finished");
  return 0;
}
