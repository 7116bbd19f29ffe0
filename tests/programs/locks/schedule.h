// Makes one thread wait for another, however the machine schedules them.
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <time.h>

#include "testing.h"

enum { HOLD_NS = 2000000, SPIN_NS = 10000000 };

struct waiter {
  void (*run)(void);
  pthread_t thread;
  int tid;
};

static inline long read_clock(clockid_t clock) {
  struct timespec now;
  REQUIRE(clock_gettime(clock, &now) == 0);
  return now.tv_sec * 1000000000 + now.tv_nsec;
}

static inline void sleep_ns(long nanoseconds) {
  struct timespec left = {0, nanoseconds};
  while (nanosleep(&left, &left) != 0) {
  }
}

static inline struct timespec time_after(clockid_t clock, long nanoseconds) {
  const long then = read_clock(clock) + nanoseconds;
  const struct timespec time = {then / 1000000000, then % 1000000000};
  return time;
}

static inline bool is_asleep_in(int system_call, int tid) {
  char text[64];
  snprintf(text, sizeof text, "/proc/self/task/%d/syscall", tid);
  FILE* file = fopen(text, "r");
  REQUIRE(file != NULL && fgets(text, sizeof text, file) != NULL);
  fclose(file);
  return atoi(text) == system_call;
}

static inline void* run_waiter(void* argument) {
  struct waiter* waiter = (struct waiter*)argument;
  __atomic_store_n(&waiter->tid, (int)syscall(SYS_gettid), __ATOMIC_SEQ_CST);
  waiter->run();
  return NULL;
}

static inline void start(struct waiter* waiter, void (*run)(void)) {
  waiter->run = run;
  waiter->tid = 0;
  REQUIRE(pthread_create(&waiter->thread, NULL, run_waiter, waiter) == 0);
  while (__atomic_load_n(&waiter->tid, __ATOMIC_SEQ_CST) == 0) sleep_ns(50000);
}

// Returns once the new thread sleeps on a lock.
static inline void start_blocked(struct waiter* waiter, void (*run)(void)) {
  start(waiter, run);
  while (!is_asleep_in(SYS_futex, waiter->tid)) sleep_ns(50000);
}

static inline void start_spinning(struct waiter* waiter, void (*run)(void)) {
  start(waiter, run);
  clockid_t clock = 0;
  REQUIRE(pthread_getcpuclockid(waiter->thread, &clock) == 0);
  const long before = read_clock(clock);
  while (read_clock(clock) - before < SPIN_NS) sleep_ns(1000000);
}

static inline void join(struct waiter* waiter) { REQUIRE(pthread_join(waiter->thread, NULL) == 0); }

static inline void run_in_thread(void (*run)(void)) {
  struct waiter waiter;
  start(&waiter, run);
  join(&waiter);
}
