// Locks that are used in ways that a profiler might not expect.
#include <dlfcn.h>
#include <sys/wait.h>

#include "locks/schedule.h"

#define LOCK(lock) REQUIRE(pthread_mutex_lock(lock) == 0)
#define UNLOCK(lock) REQUIRE(pthread_mutex_unlock(lock) == 0)

static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t second = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t nested;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t barrier;
static struct waiter waiters[4];

PROBED static void pass(pthread_mutex_t* lock) {
  LOCK(lock);
  UNLOCK(lock);
}

static void pass_first(void) { pass(&first); }

PROBED static void out_of_order(void) {
  const long before = read_clock(CLOCK_MONOTONIC);
  LOCK(&first);
  LOCK(&second);
  sleep_ns(HOLD_NS);
  UNLOCK(&first);
  tally("first_ns", read_clock(CLOCK_MONOTONIC) - before);
  sleep_ns(10 * HOLD_NS);
  UNLOCK(&second);
}

static void release_first(void) { UNLOCK(&first); }

PROBED static void handed_over(void) {
  for (int round = 0; round < 3; round++) {
    LOCK(&first);
    sleep_ns(HOLD_NS);
    run_in_thread(release_first);
  }
}

PROBED static void queue(void) {
  LOCK(&first);
  for (int index = 0; index < 4; index++) start_blocked(&waiters[index], pass_first);
  UNLOCK(&first);
  for (int index = 0; index < 4; index++) join(&waiters[index]);
}

static void race(void) {
  pthread_barrier_wait(&barrier);
  for (int round = 0; round < 200000; round++) pass(&first);
}

static void racing(void) {
  pthread_barrier_init(&barrier, NULL, 4);
  for (int index = 0; index < 4; index++) start(&waiters[index], race);
  for (int index = 0; index < 4; index++) join(&waiters[index]);
}

static long guarded_count;
static long own_counts;
static bool is_over;

static void count_under_lock(void) {
  long own = 0;
  for (; !__atomic_load_n(&is_over, __ATOMIC_RELAXED); own++) {
    LOCK(&first);
    guarded_count++;
    UNLOCK(&first);
  }
  __atomic_fetch_add(&own_counts, own, __ATOMIC_RELAXED);
}

static void race_until_told(void) {
  for (int index = 0; index < 2; index++) start(&waiters[index], count_under_lock);
  say("ready");
  await_line();
  __atomic_store_n(&is_over, true, __ATOMIC_RELAXED);
  for (int index = 0; index < 2; index++) join(&waiters[index]);
  REQUIRE(guarded_count == own_counts);
}

PROBED static void million(void) {
  enum { COUNT = 1000000 };
  pthread_mutex_t* locks = calloc(COUNT, sizeof *locks);
  for (int index = 0; index < COUNT; index++) pass(&locks[index]);
  free(locks);
  LOCK(&first);
  start_blocked(&waiters[0], pass_first);
  UNLOCK(&first);
  join(&waiters[0]);
}

static int locks_taken;

static void await_locks_taken(int count) {
  while (__atomic_load_n(&locks_taken, __ATOMIC_SEQ_CST) < count) sleep_ns(50000);
}

static void meet_other_holder(void) {
  __atomic_fetch_add(&locks_taken, 1, __ATOMIC_SEQ_CST);
  await_locks_taken(2);
}

PROBED static void forwards(void) {
  LOCK(&first);
  meet_other_holder();
  LOCK(&second);
}

PROBED static void backwards(void) {
  LOCK(&second);
  meet_other_holder();
  LOCK(&first);
}

static void deadlock(void) {
  start(&waiters[0], backwards);
  start_blocked(&waiters[1], forwards);
  while (!is_asleep_in(SYS_futex, waiters[0].tid)) sleep_ns(50000);
  tally("backwards", waiters[0].tid);
  tally("forwards", waiters[1].tid);
  sleep_ns(100 * HOLD_NS);
}

PROBED static void held_at_attach(void) {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
  pthread_mutex_init(&nested, &attributes);
  LOCK(&first);
  LOCK(&nested);
  say("ready");
  await_line();
  pass(&nested);
  start_blocked(&waiters[0], pass_first);
  UNLOCK(&nested);
  UNLOCK(&first);
  join(&waiters[0]);
  LOCK(&second);
  say("done");
  await_line();
}

static volatile sig_atomic_t handled;

static void lock_in_handler(int number, siginfo_t* details, void* context) {
  pass(&second);
  handled = 1;
}

PROBED static void interrupted(void) {
  handle(SIGUSR1, lock_in_handler, SA_RESTART);
  LOCK(&first);
  start_blocked(&waiters[0], pass_first);
  pthread_kill(waiters[0].thread, SIGUSR1);
  while (!handled) sleep_ns(50000);
  UNLOCK(&first);
  join(&waiters[0]);
}

static void clean_up(void* lock) {
  UNLOCK(lock);
  pass(lock);
}

PROBED static void sleep_for_ever(void) {
  LOCK(&first);
  pthread_cleanup_push(clean_up, &first);
  pthread_cond_wait(&never, &first);
  pthread_cleanup_pop(0);
}

static void cancelled(void) {
  start_blocked(&waiters[0], sleep_for_ever);
  pthread_cancel(waiters[0].thread);
  join(&waiters[0]);
}

static void exit_on_fault(int number, siginfo_t* details, void* context) { _exit(7); }

static void bad_pointer(void) {
  handle(SIGSEGV, exit_on_fault, 0);
  pass(&first);
  pass((pthread_mutex_t*)0x10000);
}

static void forks(void) {
  pass(&first);
  if (fork() == 0) {
    pass(&first);
    pass(&first);
    _exit(0);
  }
  wait(NULL);
}

// A hundred acquisitions for each line of input.
static void on_request(void) {
  for (say("ready"); await_line(); say("done")) {
    for (int round = 0; round < 100; round++) pass(&first);
  }
}

PROBED static void loads_library(void) {
  static pthread_rwlock_t shared = PTHREAD_RWLOCK_INITIALIZER;
  say("ready");
  await_line();
  const long before = read_clock(CLOCK_MONOTONIC);
  LOCK(&first);
  REQUIRE(pthread_rwlock_rdlock(&shared) == 0);
  REQUIRE(dlopen("libm.so.6", RTLD_NOW) != NULL);
  sleep_ns(HOLD_NS);
  REQUIRE(pthread_rwlock_unlock(&shared) == 0);
  UNLOCK(&first);
  tally("first_ns", read_clock(CLOCK_MONOTONIC) - before);
  say("done");
  await_line();
}

int main(int argc, char** argv) {
  static const struct variant kVariants[] = {
      VARIANT(out_of_order),    VARIANT(handed_over),  VARIANT(queue),          VARIANT(racing),
      VARIANT(million),         VARIANT(deadlock),     VARIANT(held_at_attach), VARIANT(interrupted),
      VARIANT(cancelled),       VARIANT(bad_pointer),  VARIANT(forks),          VARIANT(on_request),
      VARIANT(race_until_told), VARIANT(loads_library)};
  return RUN_VARIANT(argv, kVariants);
}
