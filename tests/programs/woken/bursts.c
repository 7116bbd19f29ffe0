// Threads make short waits while the process gets pairs of signals that it ignores. The second of a pair
// comes while the main thread is stopped for the first, so the kernel wakes another thread for it.
#include <pthread.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/wait.h>

#include "testing.h"

enum { kThreads = 4, kBursts = 1000 };

static atomic_int is_over, failures;

PROBED void never(void) { say("never"); }

static void* wait_briefly(void* unused) {
  const int set = epoll_create1(0);
  for (struct epoll_event event; !is_over;) failures += epoll_wait(set, &event, 1, 2) != 0;
  return unused;
}

int main(void) {
  pthread_t threads[kThreads];
  for (int index = 0; index < kThreads; index++)
    REQUIRE(pthread_create(&threads[index], NULL, wait_briefly, NULL) == 0);
  const pid_t sender = fork();
  for (int burst = 0; sender == 0 && burst < kBursts; burst++) {
    kill(getppid(), SIGWINCH);
    kill(getppid(), SIGURG);
    usleep(1000);
  }
  if (sender == 0) _exit(0);
  REQUIRE(waitpid(sender, NULL, 0) == sender);
  is_over = 1;
  for (int index = 0; index < kThreads; index++) pthread_join(threads[index], NULL);
  printf("%d calls failed\n", failures);
  return 0;
}
