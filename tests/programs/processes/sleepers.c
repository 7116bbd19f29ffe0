// sleepers COUNT: that many threads sleep in `doze`, one of them inside a signal handler, and one more runs.
// At a line `wake`, each sleeper calls `work` and sleeps again. Any line is answered with the longest pause
// of the running thread since the last, in milliseconds.
#include <pthread.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>

#include "testing.h"

static int wake_ups[2];
static pthread_barrier_t all_awake;
static atomic_long longest_pause_ns;

PROBED void work(void) { KEEP(0); }
PROBED void tick(void) { KEEP(1); }

// A jump at `doze_call` overwrites the place at which the sleepers will go on.
long doze(int descriptor, char* byte, long size);
__asm__(
    ".text\n.globl doze, doze_call\n.type doze, @function\n"
    "doze: .cfi_startproc\n mov $0, %eax\n"
    "doze_call: syscall\n add $1, %rax\n sub $1, %rax\n ret\n"
    ".cfi_endproc\n.size doze, . - doze");

static void* sleep_and_work(void* unused) {
  for (;;) {
    char byte = 0;
    pthread_barrier_wait(&all_awake);
    REQUIRE(doze(wake_ups[0], &byte, 1) == 1);
    work();
  }
  return unused;
}

static void sleep_in_handler(int signal_number, siginfo_t* info, void* context) { sleep_and_work(NULL); }

static void* raise_signal(void* unused) {
  raise(SIGUSR1);
  return unused;
}

static long now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void* watch_the_clock(void* unused) {
  for (long before = now_ns();;) {
    tick();
    usleep(1000);
    const long now = now_ns();
    if (now - before > longest_pause_ns) longest_pause_ns = now - before;
    before = now;
  }
  return unused;
}

int main(int argc, char** argv) {
  REQUIRE(argc == 2 && pipe(wake_ups) == 0);
  const int count = atoi(argv[1]);
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 1 << 16);
  pthread_barrier_init(&all_awake, NULL, (unsigned)count + 1);
  handle(SIGUSR1, sleep_in_handler, 0);
  pthread_t thread;
  for (int index = 0; index < count; index++)
    REQUIRE(pthread_create(&thread, &small, index == 0 ? raise_signal : sleep_and_work, NULL) == 0);
  pthread_barrier_wait(&all_awake);
  REQUIRE(pthread_create(&thread, &small, watch_the_clock, NULL) == 0);
  say("ready");
  for (char line[16]; fgets(line, sizeof line, stdin) != NULL;) {
    if (strcmp(line, "wake\n") == 0) {
      for (int index = 0; index < count; index++) REQUIRE(write(wake_ups[1], "", 1) == 1);
      pthread_barrier_wait(&all_awake);
    }
    printf("%ld\n", atomic_exchange(&longest_pause_ns, 0) / 1000000);
    fflush(stdout);
  }
  return 0;
}
