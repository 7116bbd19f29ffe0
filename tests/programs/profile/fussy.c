// Fails if a system call is interrupted or cut short, or if a signal goes missing.
#include <fcntl.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/random.h>

#include "profile/spin.h"

enum { kBlock = 1 << 20 };

static char block[kBlock];
static int ends[2];
static volatile long handled;

static void count_signal(int number, siginfo_t* info, void* context) { handled++; }

static void* drain(void* total) {
  static char received[kBlock];
  for (ssize_t size; (size = read(ends[0], received, sizeof received)) != 0; *(long*)total += size)
    REQUIRE(size > 0);
  return NULL;
}

int main(void) {
  const int zeros = open("/dev/zero", O_RDONLY);
  const int waiter = epoll_create1(0);
  long rounds = 0;
  long drained = 0;
  pthread_t reader;
  handle(SIGUSR1, count_signal, 0);
  REQUIRE(pipe(ends) == 0 && pthread_create(&reader, NULL, drain, &drained) == 0);
  FOR_CPU_TIME(400) {
    struct epoll_event event;
    REQUIRE(read(zeros, block, kBlock) == kBlock);
    REQUIRE(getrandom(block, kBlock / 16, 0) == kBlock / 16);
    REQUIRE(write(ends[1], block, kBlock) == kBlock);
    REQUIRE(epoll_wait(waiter, &event, 1, 1) == 0);
    raise(SIGUSR1);
    REQUIRE(handled == ++rounds);
  }
  close(ends[1]);
  pthread_join(reader, NULL);
  REQUIRE(drained == rounds * kBlock);
  say("unharmed");
}
