// Exits while a thread waits with a time-out, and has the only pointer to a block on its stack.
#include <pthread.h>
#include <sys/epoll.h>

#include "testing.h"

PROBED void never(void) { say("never"); }

static void* hold(void* unused) {
  char* volatile block = malloc(1000);
  struct epoll_event event;
  while (epoll_wait(epoll_create1(0), &event, 1, 600000) != 0) {
  }
  free(block);
  return unused;
}

int main(void) {
  pthread_t thread;
  REQUIRE(pthread_create(&thread, NULL, hold, NULL) == 0);
  for (int round = 0; round < 4; round++) {
    usleep(100000);
    pthread_kill(thread, SIGWINCH);
  }
  say("done");
  return 0;
}
