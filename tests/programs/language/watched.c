// Variables that are written in known ways.
#include <pthread.h>
#include <sys/wait.h>

#include "testing.h"

struct settings {
  short port;
  double ratio;
  char name[12];
  int flag : 3;
} settings = {80, 0.5};
struct __attribute__((packed)) {
  char first;
  int odd;
} __attribute__((aligned(8))) crooked;
struct settings* current = &settings;
struct settings* absent;
volatile long counter, second, third, fourth, fifth;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

PROBED void set_port(short port) { settings.port = port; }
PROBED void set_ratio(double ratio) { settings.ratio = ratio; }

static void* in_thread(void* unused) {
  set_port(-3);
  return unused;
}

static void slowly(void) {
  pthread_t thread;
  say("ready");
  await_line();
  set_port(443);
  usleep(300000);
  REQUIRE(pthread_create(&thread, NULL, in_thread, NULL) == 0 && pthread_join(thread, NULL) == 0);
  set_ratio(2.25);
  say("written");
  await_line();
}

static void quickly(void) {
  for (int round = 0; round < 2000; round++) counter++;
}

// Each thread writes its own id, which the value must then be.
static void* race(void* is_locked) {
  for (long round = 1; round <= 1000; round++) {
    if (is_locked) pthread_mutex_lock(&lock);
    counter = round << 32 | gettid();
    if (is_locked) pthread_mutex_unlock(&lock);
  }
  return NULL;
}

static void race_with(void* is_locked) {
  pthread_t threads[3];
  for (int index = 0; index < 3; index++)
    REQUIRE(pthread_create(&threads[index], NULL, race, is_locked) == 0);
  for (int index = 0; index < 3; index++) pthread_join(threads[index], NULL);
}

static void racing(void) { race_with(NULL); }
static void locked(void) { race_with(&lock); }

static void by_kernel(void) {
  int ends[2];
  REQUIRE(pipe(ends) == 0 && write(ends[1], "\7", 1) == 1 && read(ends[0], (void*)&counter, 1) == 1);
}

static void forked(void) {
  counter = 1;
  if (fork() == 0) {
    counter = 2;
    _exit(0);
  }
  wait(NULL);
  counter = 3;
}

int main(int argc, char** argv) {
  static const struct variant variants[] = {VARIANT(slowly), VARIANT(quickly),   VARIANT(racing),
                                            VARIANT(locked), VARIANT(by_kernel), VARIANT(forked)};
  return RUN_VARIANT(argv, variants);
}
