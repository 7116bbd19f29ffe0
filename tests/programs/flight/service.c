// Calls step() with numbers that count up, and then does what its first argument says.
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "testing.h"

static volatile long sink;
static int* volatile wild = (int*)0x1234;
static void (*volatile nowhere)(void);

PROBED void step(long n) { sink = n; }
PROBED void trouble(long n) { sink = -n; }

PROBED void store(int* place, long telltale) { *place = (int)telltale; }

PROBED void crash(void) {
  store(wild, 0xfeed);
  sink++;
}

PROBED void call_null(void) {
  nowhere();
  sink++;
}

PROBED long recurse(long depth) {
  volatile char room[8] = {1};
  return depth < 0 ? 0 : recurse(depth + 1) + room[depth % 8];
}

static void raise_again(int number) {
  signal(number, SIG_DFL);
  raise(number);
}

static void steps(long first, long last) {
  for (long n = first; n <= last; n++) step(n);
}

static void* crash_in_thread(void* count) {
  steps(1, (long)count);
  crash();
  return NULL;
}

static void* step_and_wait(void* barrier) {
  steps(1, 1000);
  pthread_barrier_wait(barrier);
  pause();
  return NULL;
}

static void* step_briefly(void* unused) {
  steps(1, 100);
  return unused;
}

static void in_thread(void* (*work)(void*), void* argument) {
  pthread_t thread;
  pthread_create(&thread, NULL, work, argument);
  pthread_join(thread, NULL);
}

static void wait_with_threads(unsigned count) {
  static pthread_barrier_t barrier;
  pthread_barrier_init(&barrier, NULL, count + 1);
  for (pthread_t thread; count > 0; count--) pthread_create(&thread, NULL, step_and_wait, &barrier);
  pthread_barrier_wait(&barrier);
}

// Spoils words of the thread's slot, which knows its own address, and then hits no probe.
static void scribble(unsigned seed) {
  enum { kPage = 4096, kMostPages = 1 << 14 };
  unsigned long* slot;
  __asm__ volatile("mov %%gs:16, %0" : "=r"(slot));
  srand(seed);
  for (unsigned long* page = slot; page < slot + kMostPages * kPage / 8; page += kPage / 8) {
    unsigned char is_resident = 0;
    if (mincore(page, kPage, &is_resident) != 0) break;
    for (int word = 0; word < kPage / 8 && (is_resident & 1) != 0; word++) {
      if (page[word] != 0 && rand() % (page[kPage / 16] == 0 ? 8 : 2000) == 0)
        page[word] ^= 1UL << rand() % 64;
    }
  }
  _exit(0);
}

// Each line is a letter and a count. The answer is the number of the last step.
static void obey(void) {
  long last = 0;
  char line[64];
  for (puts("ready"); fgets(line, sizeof line, stdin) != NULL; printf("%ld\n", last)) {
    for (long left = atol(line + 1); left > 0; left--) {
      if (line[0] == 's') step(++last);
      if (line[0] == 't') trouble(last);
      if (line[0] == 'c') in_thread(step_briefly, NULL);
      if (line[0] == 'k') syscall(SYS_getppid, ++last);
      if (line[0] == 'g') syscall(SYS_getpgid, 0);
    }
    if (line[0] == 'w') wait_with_threads(40);
  }
}

int main(int argc, char** argv) {
  setvbuf(stdout, NULL, _IOLBF, 0);
  if (argc < 3) {
    obey();
    return 0;
  }
  const char* ending = argv[1];
  const long count = atol(argv[2]);
  if (strcmp(ending, "thread") == 0) in_thread(crash_in_thread, (void*)count);
  steps(1, count);
  if (strcmp(ending, "handler") == 0) signal(SIGSEGV, raise_again);
  if (strcmp(ending, "segv") == 0 || strcmp(ending, "handler") == 0) crash();
  if (strcmp(ending, "null") == 0) call_null();
  if (strcmp(ending, "overflow") == 0) recurse(0);
  if (strcmp(ending, "scribble") == 0) scribble((unsigned)count);
  if (strcmp(ending, "abort") == 0) abort();
  if (strcmp(ending, "run-on") == 0) {
    trouble(count);
    steps(count + 1, 20 * count);
  }
  return 0;
}
