// Four slow requests, each slow for another cause, among quick ones. For each it prints its kind, and the
// nanoseconds that it took on the CPU and on the wall clock.
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "testing.h"

enum kind { quick, sleeps, spins, waits_for_lock, is_preempted };
enum { kSlowNs = 60000000, kQuickRequests = 50 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t lock_is_held;
static atomic_int request_has_begun, is_done;

static long now(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1000000000L + time.tv_nsec;
}

PROBED void nap(void) { REQUIRE(nanosleep(&(struct timespec){0, kSlowNs / 2}, NULL) == 0); }

PROBED void compute(clockid_t clock) {
  for (const long end = now(clock) + kSlowNs; now(clock) < end;) {
    for (int turn = 0; turn < 300000; turn++) KEEP(turn);
  }
}

// Its name would end a script. Only clang takes it.
PROBED int hostile(int number) __asm__("</script><b>");
int hostile(int number) { return number + 1; }

PROBED int serve(enum kind kind) {
  if (kind == sleeps) nap(), nap();
  if (kind == spins) compute(CLOCK_THREAD_CPUTIME_ID);
  if (kind == is_preempted) compute(CLOCK_MONOTONIC);
  if (kind == waits_for_lock) {
    request_has_begun = 1;
    pthread_mutex_lock(&lock);
    pthread_mutex_unlock(&lock);
  }
  return hostile((int)kind) - 1;
}

static void* hold_lock(void* unused) {
  pthread_setname_np(pthread_self(), "holder");
  pthread_mutex_lock(&lock);
  sem_post(&lock_is_held);
  // Bit 1 of the lock's word says that a thread waits for it.
  while (!request_has_begun || __atomic_load_n(&lock.__data.__lock, __ATOMIC_RELAXED) != 2) usleep(1000);
  usleep(8 * kSlowNs / 1000);
  pthread_mutex_unlock(&lock);
  return unused;
}

static void* hog(void* unused) {
  while (!is_done) continue;
  return unused;
}

static void measure(enum kind kind) {
  const long cpu = now(CLOCK_THREAD_CPUTIME_ID);
  const long wall = now(CLOCK_MONOTONIC);
  REQUIRE(serve(kind) == (int)kind);
  printf("%d %ld %ld\n", kind, now(CLOCK_THREAD_CPUTIME_ID) - cpu, now(CLOCK_MONOTONIC) - wall);
}

int main(void) {
  for (int request = 0; request < kQuickRequests; request++) serve(quick);
  measure(sleeps);
  measure(spins);

  pthread_t threads[6];
  sem_init(&lock_is_held, 0, 0);
  pthread_create(&threads[0], NULL, hold_lock, NULL);
  sem_wait(&lock_is_held);
  measure(waits_for_lock);

  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  REQUIRE(sched_setaffinity(0, sizeof one, &one) == 0);
  for (int index = 1; index < 6; index++) pthread_create(&threads[index], NULL, hog, NULL);
  measure(is_preempted);
  is_done = 1;
  for (int index = 0; index < 6; index++) pthread_join(threads[index], NULL);
  return 0;
}
