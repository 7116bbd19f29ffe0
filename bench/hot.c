// The benchmark's target. It times its own loop, so that no tracer's start-up counts.
// Usage: hot call|deep|paced|spread|rdtsc|mutex|rwlock CALLS THREADS RESULT_FILE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "compiled_in.h"
#include "repeat.h"

#if __has_attribute(noipa)
#define OPAQUE __attribute__((noipa))
#else
#define OPAQUE __attribute__((noinline))
#endif

struct order {
  long id;
  int qty;
  int price;
  long total;
  const char* customer;
};

// Reading it takes an instruction of five bytes or more, which GDB's fast tracepoints need.
volatile long fee;

// At the start of a cache line, or crossing one would decide what a compiled-in probe seems to cost.
__attribute__((aligned(64))) OPAQUE PROBED void fill_order(struct order* o, long i) {
  PROBE(o, i);
  o->total = fee + (long)o->qty * o->price + i;
}

// step_000 to step_999, each the same as fill_order.
// clang-format off
#define DEFINE_STEP(n) OPAQUE void step_##n(struct order *o, long i) { o->total = fee + (long)o->qty * o->price + i; }
#define CALL_STEP(n) step_##n(o, i);
THOUSAND(DEFINE_STEP)

static void call_every_step(struct order *o, long i) { THOUSAND(CALL_STEP) }
// clang-format on

enum { kSteps = 1000, kPacedNsPerCall = 50, kMaxThreads = 4096 };

static const char* work;
static long calls;
static pthread_barrier_t start_line;

static double now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

OPAQUE void take_mutex(long count) {
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  for (long i = 0; i < count; i++) {
    pthread_mutex_lock(&mutex);
    pthread_mutex_unlock(&mutex);
  }
}

OPAQUE void take_rwlock(long count) {
  pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
  for (long i = 0; i < count; i++) {
    pthread_rwlock_rdlock(&rwlock);
    pthread_rwlock_unlock(&rwlock);
  }
}

static void call_in_turn(struct order* o, long from, long to) {
  for (long i = from; i < to; i++) {
    o->id = i;
    fill_order(o, i);
  }
}

static void call_at_a_pace(struct order* o, long count) {
  const double start = now_ns();
  for (long i = 0; i < count; i += kSteps) {
    while (now_ns() < start + (double)i * kPacedNsPerCall) continue;
    call_in_turn(o, i, i + kSteps);
  }
}

// With the callers above and below these, fill_order has a stack of 17 frames.
// clang-format off
#define DEFINE_LEVEL(n, next) OPAQUE void level_##n(struct order *o, long count) { next; o->total++; }
DEFINE_LEVEL(0, call_in_turn(o, 0, count)) DEFINE_LEVEL(1, level_0(o, count)) DEFINE_LEVEL(2, level_1(o, count))
DEFINE_LEVEL(3, level_2(o, count)) DEFINE_LEVEL(4, level_3(o, count)) DEFINE_LEVEL(5, level_4(o, count))
DEFINE_LEVEL(6, level_5(o, count)) DEFINE_LEVEL(7, level_6(o, count)) DEFINE_LEVEL(8, level_7(o, count))
DEFINE_LEVEL(9, level_8(o, count)) DEFINE_LEVEL(10, level_9(o, count))
    // clang-format on

    static void run_loop(struct order* o, long count) {
  if (strcmp(work, "rdtsc") == 0) {
    for (long i = 0; i < count; i++) o->total += (long)__builtin_ia32_rdtsc();
  } else if (strcmp(work, "mutex") == 0) {
    take_mutex(count);
  } else if (strcmp(work, "rwlock") == 0) {
    take_rwlock(count);
  } else if (strcmp(work, "spread") == 0) {
    for (long i = 0; i < count; i += kSteps) call_every_step(o, i);
  } else if (strcmp(work, "deep") == 0) {
    level_10(o, count);
  } else if (strcmp(work, "paced") == 0) {
    call_at_a_pace(o, count);
  } else {
    call_in_turn(o, 0, count);
  }
}

static void* time_loop(void* elapsed_ns) {
  struct order order = {.qty = 3, .price = 100, .customer = "Acme Trading Co."};
  start_probe(calls);
  pthread_barrier_wait(&start_line);
  const double start = now_ns();
  run_loop(&order, calls);
  *(double*)elapsed_ns = now_ns() - start;
  // The one call for which the false conditions are true: it shows that they were being tested.
  fill_order(&order, -1000);
  if (!probe_saw_all(calls)) abort();
  return NULL;
}

// GDB stops here to be asked what it collected.
OPAQUE int report(const char* path, double ns_per_call) {
  FILE* file = fopen(path, "w");
  return file == NULL || fprintf(file, "%.4f\n", ns_per_call) < 0 || fclose(file) != 0;
}

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  work = argv[1];
  calls = atol(argv[2]);
  const int threads = atoi(argv[3]);
  if (calls < 1 || threads < 1 || threads > kMaxThreads) return 2;

  static pthread_t handles[kMaxThreads];
  static double elapsed_ns[kMaxThreads];
  pthread_barrier_init(&start_line, NULL, (unsigned)threads);
  for (int thread = 1; thread < threads; thread++) {
    if (pthread_create(&handles[thread], NULL, time_loop, &elapsed_ns[thread]) != 0) return 1;
  }
  time_loop(&elapsed_ns[0]);
  double total_ns = elapsed_ns[0];
  for (int thread = 1; thread < threads; thread++) {
    pthread_join(handles[thread], NULL);
    total_ns += elapsed_ns[thread];
  }
  return report(argv[4], total_ns / threads / (double)calls);
}
