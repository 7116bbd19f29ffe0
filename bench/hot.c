// The benchmark's target. It times its own loop, so that no tracer's start-up counts.
// Usage: hot call|spread|rdtsc|mutex|rwlock CALLS THREADS RESULT_FILE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#ifdef WITH_LTTNG
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "lttng_events.h"
#else
#define lttng_ust_tracepoint(...)
#endif

#ifdef WITH_TRACEPOINT
#include <weft/trace.h>
#else
#define WEFT_TRACE(...)
#endif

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
};

// Reading it takes an instruction of five bytes or more, which GDB's fast tracepoints need.
volatile long fee;

OPAQUE void fill_order(struct order* o, long i) {
  lttng_ust_tracepoint(hot, fill, o->id, i);
  WEFT_TRACE(hot, fill, o->id, i);
  o->total = fee + (long)o->qty * o->price + i;
}

// step_000 to step_999, each the same as fill_order.
// clang-format off
#define TEN(each, n) each(n##0) each(n##1) each(n##2) each(n##3) each(n##4) \
                     each(n##5) each(n##6) each(n##7) each(n##8) each(n##9)
#define HUNDRED(each, n) TEN(each, n##0) TEN(each, n##1) TEN(each, n##2) TEN(each, n##3) TEN(each, n##4) \
                         TEN(each, n##5) TEN(each, n##6) TEN(each, n##7) TEN(each, n##8) TEN(each, n##9)
#define THOUSAND(each) HUNDRED(each, 0) HUNDRED(each, 1) HUNDRED(each, 2) HUNDRED(each, 3) HUNDRED(each, 4) \
                       HUNDRED(each, 5) HUNDRED(each, 6) HUNDRED(each, 7) HUNDRED(each, 8) HUNDRED(each, 9)
#define DEFINE_STEP(n) OPAQUE void step_##n(struct order *o, long i) { o->total = fee + (long)o->qty * o->price + i; }
#define CALL_STEP(n) step_##n(o, i);
THOUSAND(DEFINE_STEP)

static void call_every_step(struct order *o, long i) { THOUSAND(CALL_STEP) }
// clang-format on

enum { kSteps = 1000, kMaxThreads = 4096 };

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

static void run_loop(struct order* o, long count) {
  if (strcmp(work, "rdtsc") == 0) {
    for (long i = 0; i < count; i++) o->total += (long)__builtin_ia32_rdtsc();
  } else if (strcmp(work, "mutex") == 0) {
    take_mutex(count);
  } else if (strcmp(work, "rwlock") == 0) {
    take_rwlock(count);
  } else if (strcmp(work, "spread") == 0) {
    for (long i = 0; i < count; i += kSteps) call_every_step(o, i);
  } else {
    for (long i = 0; i < count; i++) {
      o->id = i;
      fill_order(o, i);
    }
  }
}

static void* time_loop(void* elapsed_ns) {
  struct order order = {.qty = 3, .price = 100};
  pthread_barrier_wait(&start_line);
  const double start = now_ns();
  run_loop(&order, calls);
  *(double*)elapsed_ns = now_ns() - start;
  // The one call for which the false conditions are true: it shows that they were being tested.
  fill_order(&order, -1000);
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
