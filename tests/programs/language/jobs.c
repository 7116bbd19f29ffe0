// Work that begins in one place and ends in another.
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>

#include "testing.h"

struct job {
  long id;
  int size;
  char name[16];
  const char* owner;
};

PROBED void submit(struct job* job) { KEEP(job); }
PROBED void finish(struct job* job) { KEEP(job); }
PROBED void done(void) { KEEP(0); }
PROBED void text(const char* line) { KEEP(line); }
PROBED void number(long whole, double real) { KEEP(whole + (long)real); }

static struct job jobs[] = {
    {1, 10, "one", "ann"}, {2, 20, "two\033[2J", "bob"}, {3, 30, "three", "ann"}, {4, 40, "four", "cy"}};

static void in_thread(void* (*run)(void*)) {
  pthread_t thread;
  REQUIRE(pthread_create(&thread, NULL, run, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

static long now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000 + time.tv_nsec;
}

static void* finish_three(void* unused) {
  for (int index = 0; index < 3; index++) {
    usleep(20000);
    finish(&jobs[index]);
  }
  return unused;
}

static void handed_over(void) {
  const long start = now();
  for (int index = 0; index < 4; index++) submit(&jobs[index]);
  in_thread(finish_three);
  tally("elapsed", now() - start);
  done();
}

// It ends one that has not begun, ends one, abandons one, ends one, and leaves one open.
static void out_of_turn(void) {
  for (const char* step = "fsfssfs"; *step; step++) (*step == 's' ? submit : finish)(jobs);
}

static void forked(void) {
  submit(jobs);
  if (fork() == 0) {
    finish(jobs);
    submit(jobs + 1);
    _exit(0);
  }
  wait(NULL);
  usleep(100000);
  finish(jobs);
}

// Each line of the input says what to call.
static void told(void) {
  char line[8192];
  say("ready");
  while (fgets(line, sizeof line, stdin)) {
    line[strlen(line) - 1] = 0;
    if (line[0] == 's') submit(jobs);
    if (line[0] == 'f') finish(jobs);
    if (line[0] == 't') text(line + 1);
    if (line[0] == 'n') number(strtol(line + 1, NULL, 10), strtod(line + 1, NULL));
    if (line[0] == '?') say("ok");
  }
  done();
}

static pthread_barrier_t named;

static void* be_renamed(void* unused) {
  text("inherited");
  pthread_barrier_wait(&named);
  pthread_barrier_wait(&named);
  text("by-another");
  return unused;
}

static void names(void) {
  prctl(PR_SET_NAME, "inherited");
  text("inherited");
  pthread_t thread;
  pthread_barrier_init(&named, NULL, 2);
  REQUIRE(pthread_create(&thread, NULL, be_renamed, NULL) == 0);
  pthread_barrier_wait(&named);
  pthread_setname_np(thread, "by-another");
  pthread_barrier_wait(&named);
  pthread_join(thread, NULL);
  pthread_setname_np(pthread_self(), "fifteen-letters");
  text("fifteen-letters");
}

static void clocks(void) {
  for (int round = 0; round < 20; round++) {
    usleep(20000);
    number(now(), 0);
  }
}

static void system_calls(void) {
  for (int round = 0; round < 3; round++)
    REQUIRE(openat(AT_FDCWD, "/nowhere/weft", O_RDONLY | O_CLOEXEC) < 0);
  REQUIRE(pwrite(-7, "x", 1, -5) < 0);
}

static void many_keys(void) {
  for (long key = 0; key < 400000; key++) number(key, 0);
  done();
}

// Each thread sets keys, and the next one takes them. The handler has keys of its own.
enum { kWorkers = 4, kQueue = 512 };
static _Atomic long put_count[kWorkers], taken_count[kWorkers], ticks;
static _Atomic int stopping;

PROBED void put(long key, long value, const char* word) { KEEP(key + value + word); }
PROBED void take(long key, long value, long length) { KEEP(key + value + length); }
PROBED void tick(long count) { KEEP(count); }

static void on_alarm(int signal_number, siginfo_t* information, void* context) {
  tick(ticks++);
  if (!stopping) alarm_in(500);
}

static void* pass_on(void* argument) {
  static const char kLetters[] =
      "abcdefghijklmnopqrstuvwxyzabcdefghijklmnopqrstuvwxyzabcdefghijklmnopqrstuvwxyz";
  const long own = (long)argument, other = (own + 1) % kWorkers;
  while (!stopping) {
    const long next = put_count[own];
    if (next - taken_count[own] < kQueue) {
      put(next * kWorkers + own, next * 7 + own, kLetters + sizeof kLetters - 1 - next % 70);
      put_count[own]++;
    }
    const long due = taken_count[other];
    if (due == put_count[other]) continue;
    take(due * kWorkers + other, due * 7 + other, due % 70);
    taken_count[other]++;
  }
  return NULL;
}

static void relay(void) {
  pthread_t threads[kWorkers];
  handle(SIGALRM, on_alarm, SA_RESTART);
  alarm_in(500);
  for (long index = 0; index < kWorkers; index++)
    REQUIRE(pthread_create(&threads[index], NULL, pass_on, (void*)index) == 0);
  say("ready");
  await_line();
  stopping = 1;
  long puts = 0, takes = 0;
  for (int index = 0; index < kWorkers; index++) pthread_join(threads[index], NULL);
  mask_signal(SIG_BLOCK, SIGALRM);
  for (int index = 0; index < kWorkers; index++) puts += put_count[index], takes += taken_count[index];
  tally("puts", puts);
  tally("takes", takes);
  tally("ticks", ticks);
}

int main(int argc, char** argv) {
  static const struct variant variants[] = {VARIANT(handed_over),  VARIANT(out_of_turn), VARIANT(forked),
                                            VARIANT(told),         VARIANT(names),       VARIANT(clocks),
                                            VARIANT(system_calls), VARIANT(many_keys),   VARIANT(relay)};
  return RUN_VARIANT(argv, variants);
}
