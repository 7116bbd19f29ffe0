// Does things that the kernel has events for, each between calls of `before` and `after`.
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

#include "testing.h"

enum { PAGE = 4096, PAGES = 25, NAPS = 3, NAP_NS = 20000000 };

static long rounds;
static volatile int is_done;

PROBED void before(long i) { KEEP(i); }
PROBED void after(long i) { KEEP(i); }

static long now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000L + now.tv_nsec;
}

static long switches(void) {
  struct rusage usage;
  REQUIRE(getrusage(RUSAGE_THREAD, &usage) == 0);
  return usage.ru_nvcsw + usage.ru_nivcsw;
}

static pthread_t start_thread(void* (*work)(void*), void* argument) {
  pthread_t thread;
  REQUIRE(pthread_create(&thread, NULL, work, argument) == 0);
  return thread;
}

static void* spin(void* unused) {
  while (!is_done) {
  }
  return unused;
}

// It shares the caller's CPU.
static pthread_t start_rival(void) {
  cpu_set_t here;
  CPU_ZERO(&here);
  CPU_SET(sched_getcpu(), &here);
  REQUIRE(sched_setaffinity(0, sizeof here, &here) == 0);
  return start_thread(spin, NULL);
}

static void end_rival(pthread_t rival) {
  is_done = 1;
  pthread_join(rival, NULL);
}

// The call's result tells which round it belongs to.
static void loop(void) {
  const int file = memfd_create("loop", 0);
  const pthread_t rival = start_rival();
  for (long i = 0; i < rounds; i++) {
    before(i);
    REQUIRE(lseek(file, i, SEEK_SET) == i);
    after(i);
  }
  end_rival(rival);
}

PROBED void nap(long count) {
  const struct timespec length = {0, NAP_NS};
  for (long i = 0; i < count; i++) syscall(SYS_nanosleep, &length, NULL);
}

PROBED void touch(volatile char* pages, long count) {
  for (long page = 0; page < count; page++) pages[page * PAGE] = 1;
}

static char* fresh_pages(size_t count) {
  char* pages = mmap(NULL, count * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  REQUIRE(pages != MAP_FAILED);
  return pages;
}

static void naps(void) {
  nap(1);  // binds `syscall`
  for (int round = 0; round < 5; round++) {
    const long earlier = switches();
    before(round);
    nap(NAPS);
    after(round);
    tally("switches", switches() - earlier);
  }
}

PROBED static void dozes(void) {
  const long earlier = switches();
  for (long round = 0; round < rounds; round++) usleep(200);
  tally("asleep_ns", rounds * 200000);
  tally("switches", switches() - earlier);
}

static void faults(void) {
  char* pages = fresh_pages(PAGES);
  tally("pages", (long)pages);
  before(0);
  touch(pages, PAGES);
  after(0);
}

static void* nap_once(void* unused) {
  nap(1);
  return unused;
}

// More than there are spare slots, so that slots are used again.
static void threads(void) {
  for (int round = 0; round < 12; round++) pthread_join(start_thread(nap_once, NULL), NULL);
}

static void children(void) {
  if (fork() == 0) {
    nap(2);
    _exit(0);
  }
  nap(1);
}

// The file starts with the number of the call that the first thread sleeps in.
static int first_thread_reads(void) {
  char text[2] = "";
  const int file = open("/proc/self/syscall", O_RDONLY);
  REQUIRE(read(file, text, sizeof text) == sizeof text && close(file) == 0);
  return text[0] == '0' + SYS_read && text[1] == ' ';
}

static void* wake_later(void* pipe_ends) {
  pthread_setname_np(pthread_self(), "the-waker");
  tally("waker", gettid());
  while (!first_thread_reads()) nap(1);
  REQUIRE(write(((int*)pipe_ends)[1], "", 1) == 1);
  return NULL;
}

static void woken(void) {
  int ends[2];
  char byte;
  REQUIRE(pipe(ends) == 0);
  const pthread_t waker = start_thread(wake_later, ends);
  before(0);
  REQUIRE(read(ends[0], &byte, 1) == 1);
  after(0);
  pthread_join(waker, NULL);
}

static void preempted(void) {
  const pthread_t rival = start_rival();
  before(0);
  for (const long end = now_ns() + 200000000; now_ns() < end;) {
  }
  after(0);
  end_rival(rival);
}

static void on_signal(int number, siginfo_t* info, void* context) {
  KEEP(info);
  KEEP(context);
  is_done = number == SIGALRM;
}

static void signals(void) {
  handle(SIGUSR1, on_signal, 0);
  handle(SIGALRM, on_signal, 0);
  before(0);
  raise(SIGUSR1);
  alarm_in(NAP_NS / 1000);
  spin(NULL);
  after(0);
}

static void* map_and_unmap(void* unused) {
  for (const long end = now_ns() + 300000000; now_ns() < end;) {
    char* pages = fresh_pages(PAGES);
    touch(pages, PAGES);
    munmap(pages, (size_t)PAGES * PAGE);
  }
  return unused;
}

static void locks(void) {
  pthread_t others[4];
  for (int index = 0; index < 4; index++) others[index] = start_thread(map_and_unmap, NULL);
  for (int index = 0; index < 4; index++) pthread_join(others[index], NULL);
}

static void disk(void) {
  const int file = open("direct", O_WRONLY | O_CREAT | O_DIRECT, 0600);
  char* pages = fresh_pages(3);
  if (file < 0) exit(77);
  touch(pages, 3);
  before(0);
  REQUIRE(write(file, pages, (size_t)3 * PAGE) == (ssize_t)3 * PAGE);
  after(0);
}

static void serve(void) {
  say("ready");
  while (await_line()) {
    nap(1);
    say("done");
  }
}

int main(int count, char** words) {
  const struct variant variants[] = {VARIANT(loop),     VARIANT(naps),  VARIANT(faults),    VARIANT(threads),
                                     VARIANT(children), VARIANT(woken), VARIANT(preempted), VARIANT(signals),
                                     VARIANT(locks),    VARIANT(disk),  VARIANT(serve),     VARIANT(dozes)};
  rounds = count > 2 ? strtol(words[2], NULL, 10) : 0;
  return RUN_VARIANT(words, variants);
}
