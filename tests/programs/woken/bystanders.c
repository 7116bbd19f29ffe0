// Threads wait in epoll_wait, which fails with EINTR if they are woken for nothing. The main thread reads
// lines: for `more N` it starts N such threads, for `spin` it spins until the next line comes, and for `wait`
// it waits for that line with a time-out. At the end it says how many calls have failed.
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/epoll.h>

#include "testing.h"

static atomic_int failures, started;
static int never_ready;

PROBED void never(void) { say("never"); }

static void* wait_for_ever(void* unused) {
  started++;
  for (struct epoll_event event;;) failures += epoll_wait(never_ready, &event, 1, -1) != 0;
  return unused;
}

static void start_threads(int count) {
  pthread_attr_t small;
  REQUIRE(pthread_attr_init(&small) == 0 && pthread_attr_setstacksize(&small, 64 << 10) == 0);
  const int wanted = started + count;
  for (pthread_t thread; count-- > 0;) REQUIRE(pthread_create(&thread, &small, wait_for_ever, NULL) == 0);
  while (started != wanted) usleep(1000);
}

static void spin(void) {
  for (struct pollfd input = {STDIN_FILENO, POLLIN, 0}; poll(&input, 1, 0) == 0;) {
    for (int round = 0; round < 1000000; round++) KEEP(round);
  }
}

int main(void) {
  never_ready = epoll_create1(0);
  const int input = epoll_create1(0);
  struct epoll_event event = {EPOLLIN, {0}};
  REQUIRE(epoll_ctl(input, EPOLL_CTL_ADD, STDIN_FILENO, &event) == 0);
  say("ready");
  for (char line[32]; fgets(line, sizeof line, stdin) != NULL;) {
    if (line[0] == 'm') start_threads(atoi(line + strlen("more")));
    say("done");
    if (line[0] == 's') spin();
    if (line[0] == 'w') failures += epoll_wait(input, &event, 1, 600000) != 1;
  }
  printf("%d calls failed\n", failures);
  return 0;
}
