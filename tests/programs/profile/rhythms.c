// rhythms VARIANT [NUMBER]: programs whose timing can mislead a sampler.
#include <pthread.h>
#include <sys/wait.h>

#include "profile/spin.h"

static long number;

static long wall_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000 + now.tv_nsec;
}

PROBED void most(long until) {
  while (wall_ns() < until) continue;
}

PROBED void least(long until) {
  while (wall_ns() < until) continue;
}

// Each turn lasts `number` ns of the thread's own time, as a sampler's period does, and three quarters of it
// are in `most`. A turn in which the thread was preempted is made up for.
static void* keep_step(void* unused) {
  const long start = cpu_time_ns();
  for (long turn = 0; turn < 1000; turn++) {
    const long begin = start + turn * number;
    const long lag = wall_ns() - cpu_time_ns();
    most(lag + begin + number * 3 / 4);
    while (cpu_time_ns() < begin + number * 3 / 4) most(wall_ns() + 10000);
    least(wall_ns() - cpu_time_ns() + begin + number);
    while (cpu_time_ns() < begin + number) least(wall_ns() + 10000);
  }
  return unused;
}

static void in_main(void) { keep_step(NULL); }

static void in_thread(void) {
  pthread_t thread;
  REQUIRE(pthread_create(&thread, NULL, keep_step, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

static void in_child_do(void (*work)(void)) {
  const pid_t child = fork();
  if (child == 0) {
    work();
    _exit(0);
  }
  REQUIRE(waitpid(child, NULL, 0) == child);
}

static void in_child(void) { in_child_do(in_main); }

static long busy_ns;

PROBED void busy(void) {
  const long start = cpu_time_ns();
  while (cpu_time_ns() < start + 300000) {
    for (long step = 0; step < 20000; step++) KEEP(step);
  }
  busy_ns += cpu_time_ns() - start;
}

static void nothing(void) {}
static void* nothing_in_thread(void* unused) { return unused; }

// These three work for less than a period between children that end at once.
static void forks(void) {
  for (long round = 0; round < number; round++) busy(), in_child_do(nothing);
  tally("busy_ns", busy_ns);
}

static void child_forks(void) { in_child_do(forks); }

static void starts_threads(void) {
  for (long round = 0; round < number; round++) {
    pthread_t thread;
    busy();
    REQUIRE(pthread_create(&thread, NULL, nothing_in_thread, NULL) == 0 && pthread_join(thread, NULL) == 0);
  }
  tally("busy_ns", busy_ns);
}

static void brief_children(void) {
  for (long round = 0; round < number; round++) in_child_do(busy);
}

int main(int count, char** words) {
  const struct variant variants[] = {VARIANT(in_main),       VARIANT(in_thread),   VARIANT(in_child),
                                     VARIANT(forks),         VARIANT(child_forks), VARIANT(starts_threads),
                                     VARIANT(brief_children)};
  number = count > 2 ? strtol(words[2], NULL, 10) : 0;
  return RUN_VARIANT(words, variants);
}
