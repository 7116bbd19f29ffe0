// threads VARIANT THREADS CALLS: each thread calls work(its index, 0...CALLS-1).
#include <pthread.h>
#include <semaphore.h>

#include "testing.h"

enum { kMostThreads = 10000 };

static long thread_count, calls;
static pthread_t threads[kMostThreads];
static sem_t turns[kMostThreads];
static pthread_barrier_t all_there;

PROBED long work(long thread, long number) { return thread + number; }

static void* worker(void* index) {
  for (long number = 0; number < calls; number++) REQUIRE(work((long)index, number) == (long)index + number);
  return NULL;
}

static void start(long index, void* (*function)(void*)) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 1 << 16);
  REQUIRE(pthread_create(&threads[index], &attributes, function, (void*)index) == 0);
  pthread_attr_destroy(&attributes);
}

static void run_all(void* (*function)(void*)) {
  for (long index = 0; index < thread_count; index++) start(index, function);
  for (long index = 0; index < thread_count; index++) pthread_join(threads[index], NULL);
  say("done");
}

static void* work_with_all_alive(void* index) {
  pthread_barrier_wait(&all_there);
  worker(index);
  pthread_barrier_wait(&all_there);
  return NULL;
}

static void together(void) {
  pthread_barrier_init(&all_there, NULL, thread_count);
  run_all(work_with_all_alive);
}

// The threads hand on a baton, so all calls have one true order.
static void* work_in_turn(void* index) {
  for (long number = 0; number < calls; number++) {
    REQUIRE(sem_wait(&turns[(long)index]) == 0);
    work((long)index, number);
    sem_post(&turns[((long)index + 1) % thread_count]);
  }
  return NULL;
}

static void in_turns(void) {
  for (long index = 0; index < thread_count; index++) sem_init(&turns[index], 0, index == 0);
  run_all(work_in_turn);
}

static void one_after_another(void) {
  for (long index = 0; index < thread_count; index++) {
    start(index, worker);
    pthread_join(threads[index], NULL);
  }
  say("done");
}

static void batch_per_line(void) {
  say("ready");
  while (await_line()) one_after_another();
}

static void* come_and_go(void* unused) {
  while (1) {
    start(0, worker);
    pthread_join(threads[0], NULL);
  }
  return NULL;
}

static void without_pause(void) {
  start(1, come_and_go);
  say("ready");
  while (await_line()) say("ok");
}

static void* outlive_main(void* unused) {
  pthread_join(threads[kMostThreads - 1], NULL);
  batch_per_line();
  exit(3);
}

static void main_exits_first(void) {
  threads[kMostThreads - 1] = pthread_self();
  start(kMostThreads - 2, outlive_main);
  pthread_exit(NULL);
}

int main(int argc, char** argv) {
  const struct variant variants[] = {
      VARIANT(together),       VARIANT(in_turns),      VARIANT(one_after_another),
      VARIANT(batch_per_line), VARIANT(without_pause), VARIANT(main_exits_first),
  };
  thread_count = atol(argv[2]);
  calls = atol(argv[3]);
  return RUN_VARIANT(argv, variants);
}
