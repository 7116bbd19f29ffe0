// family VARIANT: starts children. `work` is called in the parent, or in them.
#include <pthread.h>
#include <spawn.h>
#include <sys/wait.h>

#include "testing.h"

PROBED void work(void) { KEEP(0); }

static void* rest(void* unused) { return unused; }

static void reap_all(void) {
  while (wait(NULL) > 0) {
  }
}

// Three children, of which one has a child of its own, and a thread, which is no child.
static void three(void) {
  pthread_t thread;
  REQUIRE(pthread_create(&thread, NULL, rest, NULL) == 0 && pthread_join(thread, NULL) == 0);
  work();
  for (int index = 0; index < 2; index++) {
    if (fork() != 0) continue;
    if (index == 0 && fork() == 0) _exit(0);
    reap_all();
    _exit(0);
  }
  char* arguments[] = {"true", NULL};
  REQUIRE(posix_spawnp(NULL, arguments[0], NULL, NULL, arguments, environ) == 0);
  reap_all();
}

// Each calls `work` 10 times, once the parent closes the descriptor that this returns.
static int start_waiting_children(int count) {
  int ends[2];
  REQUIRE(pipe(ends) == 0);
  for (int index = 0; index < count; index++) {
    if (fork() != 0) continue;
    char byte = 0;
    close(ends[1]);
    REQUIRE(read(ends[0], &byte, 1) == 0);
    for (int call = 0; call < 10; call++) work();
    _exit(0);
  }
  return ends[1];
}

static void crowd(void) {
  close(start_waiting_children(40));
  reap_all();
}

// Two children before the first line of input, and three after it.
static void on_request(void) {
  const int earlier = start_waiting_children(2);
  say("ready");
  await_line();
  const int later = start_waiting_children(3);
  say("started");
  await_line();
  close(earlier);
  close(later);
  reap_all();
}

// Each child is killed a little later after its fork than the one before.
static void killed(void) {
  for (unsigned index = 0; index < 40; index++) {
    work();
    const pid_t child = fork();
    if (child == 0) pause();
    usleep(index * index * 10);
    REQUIRE(kill(child, SIGKILL) == 0 && wait(NULL) == child);
  }
}

int main(int argc, char** argv) {
  const struct variant variants[] = {VARIANT(three), VARIANT(crowd), VARIANT(on_request), VARIANT(killed)};
  return RUN_VARIANT(argv, variants);
}
