// Hangs, waits or works, in ways whose causes and lengths are known.
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <time.h>

#include "testing.h"

pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER, second = PTHREAD_MUTEX_INITIALIZER;
pthread_rwlock_t third = PTHREAD_RWLOCK_INITIALIZER;
pthread_cond_t work = PTHREAD_COND_INITIALIZER;
const char* motto = "a \033[1m word";
__thread long own_number;
static pthread_barrier_t all_hold;

static void start(void* (*body)(void*), long argument) {
  pthread_t thread;
  REQUIRE(pthread_create(&thread, NULL, body, (void*)argument) == 0);
}

static double seconds(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

PROBED void* takes_second(void* is_patient) {
  pthread_mutex_lock(&first);
  pthread_barrier_wait(&all_hold);
  const struct timespec much_later = {time(NULL) + 1000, 0};
  if (!is_patient) pthread_mutex_timedlock(&second, &much_later);
  pthread_mutex_lock(&second);  // line: second
  return NULL;
}

PROBED void* takes_third(void* unused) {
  pthread_mutex_lock(&second);
  pthread_barrier_wait(&all_hold);
  pthread_rwlock_rdlock(&third);  // line: third
  return unused;
}

PROBED void* takes_first(void* unused) {
  pthread_rwlock_wrlock(&third);
  pthread_barrier_wait(&all_hold);
  pthread_mutex_lock(&first);  // line: first
  return unused;
}

static void cycle(long is_patient) {
  pthread_barrier_init(&all_hold, NULL, 3);
  start(takes_second, is_patient);
  start(takes_third, 0);
  start(takes_first, 0);
}

PROBED void* idles(void* number) {
  pthread_mutex_t own = PTHREAD_MUTEX_INITIALIZER;
  own_number = (long)number;
  pthread_mutex_lock(&own);
  while (own_number != 0) pthread_cond_wait(&work, &own);
  return NULL;
}

static void pool(void) {
  for (long number = 1; number <= 20; number++) start(idles, number);
}

PROBED void* leaves_locked(void* unused) {
  pthread_mutex_lock(&first);
  return unused;
}

PROBED void* wants_first(void* unused) {
  pthread_mutex_lock(&first);
  return unused;
}

// The parent holds a file's lock, and waits for the child, which wants it.
static void family(void) {
  REQUIRE(flock(open("locked", O_CREAT | O_RDWR, 0600), LOCK_EX) == 0);
  if (fork() == 0) flock(open("locked", O_RDWR), LOCK_EX), _exit(0);
  say("ready");
  wait(NULL);
}

static void awaits_input(void) {
  struct epoll_event event = {.events = EPOLLIN};
  const int set = epoll_create1(0);
  epoll_ctl(set, EPOLL_CTL_ADD, 0, &event);
  say("ready");
  printf("%d\n", epoll_wait(set, &event, 1, 600000));
}

PROBED void call_database(void) {
  poll(NULL, 0, 30);  // line: database
  KEEP(0);
}

PROBED void compute(double length) {
  for (const double end = seconds(CLOCK_THREAD_CPUTIME_ID) + length;
       seconds(CLOCK_THREAD_CPUTIME_ID) < end;) {
    for (int round = 0; round < 10000; round++) KEEP(round);
  }
}

// Says how long it has lived, computed and waited for the database.
PROBED void* serves(void* unused) {
  const double born = seconds(CLOCK_MONOTONIC);
  double waited = 0;
  for (int request = 0; request < 50; request++) {
    waited -= seconds(CLOCK_MONOTONIC);
    call_database();
    waited += seconds(CLOCK_MONOTONIC);
    compute(0.004);
  }
  printf("%d %f %f %f\n", gettid(), seconds(CLOCK_MONOTONIC) - born, seconds(CLOCK_THREAD_CPUTIME_ID),
         waited);
  fflush(stdout);
  return unused;
}

PROBED void parse(long rounds) {
  for (long round = 0; round < rounds; round++) KEEP(round);
}

PROBED void render(long rounds) {
  for (long round = 0; round < rounds; round++) KEEP(round + 1);
}

int main(int argc, char** argv) {
  const char* mode = argv[1];
  pthread_t thread;
  if (argc == 3) {
    for (long call = 0; call < atol(argv[1]); call++) parse(atol(argv[2]));
    for (long call = 0; call < 100; call++) render(atol(argv[2]));
    return 0;
  }
  if (strcmp(mode, "family") == 0) return family(), 0;
  if (strcmp(mode, "input") == 0) return awaits_input(), 0;
  if (strcmp(mode, "deadlock") == 0 || strcmp(mode, "timed") == 0) cycle(mode[0] == 'd');
  if (strcmp(mode, "orphaned") == 0) {
    pthread_create(&thread, NULL, leaves_locked, NULL);
    pthread_join(thread, NULL);
    start(wants_first, 0);
  }
  pool();
  say("ready");
  await_line();
  if (strcmp(mode, "spinning") == 0) say("spins"), compute(1000);
  if (strcmp(mode, "serving") == 0) start(serves, 0), await_line();
  return 0;
}
