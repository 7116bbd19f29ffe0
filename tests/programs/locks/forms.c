// Every way to take a lock, each on a forced schedule.
#include <errno.h>
#include <threads.h>

#include "locks/schedule.h"

#define OK(call) REQUIRE((call) == 0)

enum { ROUNDS = 10, QUIET_ROUNDS = 1000 };
static const long kNever = 600000000000;

static pthread_mutex_t hot = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t quiet[3];
static struct {
  long size;
  struct {
    long entries;
    pthread_mutex_t guard;
  } shards[4];
} table;

static pthread_mutex_t mutex;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_spinlock_t spin;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static mtx_t c11_mutex;
static cnd_t c11_condition;
static struct waiter waiter;

PROBED static void pass_quietly(pthread_mutex_t* lock) {
  for (int round = 0; round < QUIET_ROUNDS; round++) {
    OK(pthread_mutex_lock(lock));
    OK(pthread_mutex_unlock(lock));
  }
}

PROBED static void wait_for_hot(void) {
  OK(pthread_mutex_lock(&hot));  // line: waits
  OK(pthread_mutex_unlock(&hot));
  pass_quietly(&quiet[1]);
}

PROBED static void hold_hot(void) {
  OK(pthread_mutex_lock(&hot));  // line: holds
  start_blocked(&waiter, wait_for_hot);
  sleep_ns(HOLD_NS);
  OK(pthread_mutex_unlock(&hot));
  join(&waiter);
}

static void one_contended(void) {
  const long before = read_clock(CLOCK_MONOTONIC);
  for (int round = 0; round < ROUNDS; round++) hold_hot();
  tally("elapsed_ns", read_clock(CLOCK_MONOTONIC) - before);
  pass_quietly(&quiet[0]);
  pass_quietly(&table.shards[2].guard);
}

static void make_mutex(int type, int robustness, int protocol) {
  pthread_mutexattr_t attributes;
  OK(pthread_mutexattr_init(&attributes));
  OK(pthread_mutexattr_settype(&attributes, type));
  OK(pthread_mutexattr_setrobust(&attributes, robustness));
  OK(pthread_mutexattr_setprotocol(&attributes, protocol));
  OK(pthread_mutex_init(&mutex, &attributes));
}

PROBED static void plain(void) {
  OK(pthread_mutex_lock(&mutex));
  OK(pthread_mutex_unlock(&mutex));
}

PROBED static void timed(void) {
  const struct timespec limit = time_after(CLOCK_REALTIME, kNever);
  OK(pthread_mutex_timedlock(&mutex, &limit));
  OK(pthread_mutex_unlock(&mutex));
}

PROBED static void gives_up(void) {
  const struct timespec limit = time_after(CLOCK_REALTIME, HOLD_NS);
  REQUIRE(pthread_mutex_timedlock(&mutex, &limit) == ETIMEDOUT);
}

PROBED static void tries(void) {
  if (pthread_mutex_trylock(&mutex) == 0) OK(pthread_mutex_unlock(&mutex));
}

PROBED static void holder(void (*run)(void), bool blocks) {
  OK(pthread_mutex_lock(&mutex));
  if (blocks) start_blocked(&waiter, run);
  if (!blocks) run_in_thread(run);
  OK(pthread_mutex_unlock(&mutex));
  if (blocks) join(&waiter);
}

static void use_mutex(int type, int robustness, int protocol) {
  make_mutex(type, robustness, protocol);
  plain();
  timed();
  tries();
  holder(plain, true);
  holder(timed, true);
  holder(gives_up, false);
  holder(tries, false);
}

static void normal(void) { use_mutex(PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_STALLED, PTHREAD_PRIO_NONE); }
static void recursive(void) { use_mutex(PTHREAD_MUTEX_RECURSIVE, PTHREAD_MUTEX_STALLED, PTHREAD_PRIO_NONE); }
static void checking(void) { use_mutex(PTHREAD_MUTEX_ERRORCHECK, PTHREAD_MUTEX_STALLED, PTHREAD_PRIO_NONE); }
static void robust(void) { use_mutex(PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_ROBUST, PTHREAD_PRIO_NONE); }
static void inheriting(void) { use_mutex(PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_STALLED, PTHREAD_PRIO_INHERIT); }

PROBED static void reentry(void) {
  make_mutex(PTHREAD_MUTEX_RECURSIVE, PTHREAD_MUTEX_STALLED, PTHREAD_PRIO_NONE);
  OK(pthread_mutex_lock(&mutex));
  plain();
  tries();
  sleep_ns(HOLD_NS);
  OK(pthread_mutex_unlock(&mutex));
}

static void unlock_in_vain(void) { REQUIRE(pthread_mutex_unlock(&mutex) == EPERM); }

PROBED static void relock_in_vain(void) { REQUIRE(pthread_mutex_lock(&mutex) == EDEADLK); }

PROBED static void mistakes(void) {
  make_mutex(PTHREAD_MUTEX_ERRORCHECK, PTHREAD_MUTEX_STALLED, PTHREAD_PRIO_NONE);
  OK(pthread_mutex_lock(&mutex));
  relock_in_vain();
  run_in_thread(unlock_in_vain);
  sleep_ns(10 * HOLD_NS);
  OK(pthread_mutex_unlock(&mutex));
}

PROBED static void dies_holding(void) { OK(pthread_mutex_lock(&mutex)); }

PROBED static void owner_dies(void) {
  make_mutex(PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_ROBUST, PTHREAD_PRIO_NONE);
  run_in_thread(dies_holding);
  sleep_ns(HOLD_NS);
  REQUIRE(pthread_mutex_lock(&mutex) == EOWNERDEAD);
  OK(pthread_mutex_consistent(&mutex));
  OK(pthread_mutex_unlock(&mutex));
}

PROBED static void reads(void) {
  OK(pthread_rwlock_rdlock(&rwlock));
  OK(pthread_rwlock_unlock(&rwlock));
}

PROBED static void writes(void) {
  OK(pthread_rwlock_wrlock(&rwlock));
  OK(pthread_rwlock_unlock(&rwlock));
}

PROBED static void reads_timed(void) {
  const struct timespec limit = time_after(CLOCK_REALTIME, kNever);
  OK(pthread_rwlock_timedrdlock(&rwlock, &limit));
  OK(pthread_rwlock_unlock(&rwlock));
}

PROBED static void writes_timed(void) {
  const struct timespec limit = time_after(CLOCK_REALTIME, kNever);
  OK(pthread_rwlock_timedwrlock(&rwlock, &limit));
  OK(pthread_rwlock_unlock(&rwlock));
}

PROBED static void tries_both(void) {
  if (pthread_rwlock_tryrdlock(&rwlock) == 0) OK(pthread_rwlock_unlock(&rwlock));
  if (pthread_rwlock_trywrlock(&rwlock) == 0) OK(pthread_rwlock_unlock(&rwlock));
}

// Other readers come and go meanwhile, and are not to blame.
PROBED static void long_reader(void (*run)(void)) {
  OK(pthread_rwlock_rdlock(&rwlock));
  reads();
  run_in_thread(reads);
  run_in_thread(tries_both);
  start_blocked(&waiter, run);
  OK(pthread_rwlock_unlock(&rwlock));
  join(&waiter);
}

PROBED static void long_writer(void (*run)(void)) {
  OK(pthread_rwlock_wrlock(&rwlock));
  start_blocked(&waiter, run);
  OK(pthread_rwlock_unlock(&rwlock));
  join(&waiter);
}

static void read_write(void) {
  tries_both();
  long_reader(writes);
  long_reader(writes_timed);
  long_writer(reads);
  long_writer(reads_timed);
  long_writer(writes);
}

PROBED static void spins(void) {
  OK(pthread_spin_lock(&spin));
  OK(pthread_spin_unlock(&spin));
}

PROBED static void tries_spin(void) {
  if (pthread_spin_trylock(&spin) == 0) OK(pthread_spin_unlock(&spin));
}

PROBED static void spinning(void) {
  OK(pthread_spin_init(&spin, PTHREAD_PROCESS_PRIVATE));
  spins();
  tries_spin();
  OK(pthread_spin_lock(&spin));
  run_in_thread(tries_spin);
  start_spinning(&waiter, spins);
  OK(pthread_spin_unlock(&spin));
  join(&waiter);
}

PROBED static void c11_plain(void) {
  OK(mtx_lock(&c11_mutex));
  OK(mtx_unlock(&c11_mutex));
}

PROBED static void c11_fails(void) {
  const struct timespec limit = time_after(CLOCK_REALTIME, HOLD_NS);
  REQUIRE(mtx_trylock(&c11_mutex) == thrd_busy && mtx_timedlock(&c11_mutex, &limit) == thrd_timedout);
}

PROBED static void c11_sleeps(void) {
  const struct timespec limit = time_after(CLOCK_REALTIME, HOLD_NS);
  REQUIRE(cnd_timedwait(&c11_condition, &c11_mutex, &limit) == thrd_timedout);
}

PROBED static void c11(void) {
  OK(mtx_init(&c11_mutex, mtx_timed));
  OK(cnd_init(&c11_condition));
  c11_plain();
  OK(mtx_lock(&c11_mutex));
  c11_sleeps();
  run_in_thread(c11_fails);
  start_blocked(&waiter, c11_plain);
  OK(mtx_unlock(&c11_mutex));
  join(&waiter);
}

PROBED static void sleeps(void) { OK(pthread_cond_wait(&condition, &mutex)); }

PROBED static void consumer(void) {
  OK(pthread_mutex_lock(&mutex));
  sleeps();
  OK(pthread_mutex_unlock(&mutex));
}

PROBED static void conditions(void) {
  const long before = read_clock(CLOCK_MONOTONIC);
  start_blocked(&waiter, consumer);
  const long asleep = read_clock(CLOCK_MONOTONIC);
  sleep_ns(25 * HOLD_NS);
  plain();
  const long woken = read_clock(CLOCK_MONOTONIC);
  OK(pthread_cond_signal(&condition));
  join(&waiter);
  tally("before_sleep_ns", asleep - before);
  tally("after_sleep_ns", read_clock(CLOCK_MONOTONIC) - woken);
}

#ifdef __GLIBC__
PROBED static void by_clock(void) {
  const struct timespec limit = time_after(CLOCK_MONOTONIC, kNever);
  OK(pthread_mutex_clocklock(&mutex, CLOCK_MONOTONIC, &limit));
  const struct timespec soon = time_after(CLOCK_MONOTONIC, HOLD_NS);
  REQUIRE(pthread_cond_clockwait(&condition, &mutex, CLOCK_MONOTONIC, &soon) == ETIMEDOUT);
  OK(pthread_mutex_unlock(&mutex));
}

PROBED static void rwlock_by_clock(void) {
  const struct timespec limit = time_after(CLOCK_MONOTONIC, kNever);
  OK(pthread_rwlock_clockrdlock(&rwlock, CLOCK_MONOTONIC, &limit));
  OK(pthread_rwlock_unlock(&rwlock));
  OK(pthread_rwlock_clockwrlock(&rwlock, CLOCK_MONOTONIC, &limit));
  OK(pthread_rwlock_unlock(&rwlock));
}

static void clocks(void) {
  holder(by_clock, true);
  long_writer(rwlock_by_clock);
}
#else
static void clocks(void) {}
#endif

int main(int argc, char** argv) {
  static const struct variant kVariants[] = {
      VARIANT(one_contended), VARIANT(normal),  VARIANT(recursive),  VARIANT(checking),   VARIANT(robust),
      VARIANT(inheriting),    VARIANT(reentry), VARIANT(mistakes),   VARIANT(owner_dies), VARIANT(read_write),
      VARIANT(spinning),      VARIANT(c11),     VARIANT(conditions), VARIANT(clocks)};
  return RUN_VARIANT(argv, kVariants);
}
