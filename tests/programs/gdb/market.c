// Something for GDB to debug and to trace. Each variant prints one line, and calls finished() last.
#include <dlfcn.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/sdt.h>
#include <sys/wait.h>

#include "testing.h"

struct order {
  long id;
  int qty;
  int price;
  const char* symbol;
};

enum { kOrders = 20, kWorkers = 4 };

long commission(long amount);  // in the library
long crowded(long count);      // in crowded.S

long turnover;
int ledger[4];
__thread long per_thread = 5;
static volatile sig_atomic_t signals_seen;

PROBED void finished(void) {}

PROBED long fill(struct order* order, long round) {
  long amount = (long)order->qty * order->price;
  long fee = commission(amount);
  STAP_PROBE2(market, filled, order->id, amount);
  turnover += amount + fee;  // line: booked
  ledger[round % 4]++;
  return amount;
}

PROBED double scale(double value, float factor) { return value * factor; }

static void fill_orders(void) {
  static const char* const kSymbols[] = {"ACME", "INITECH", "HOOLI"};
  for (long round = 0; round < kOrders; round++) {
    struct order order = {100 + round, (int)round % 7, 10 + (int)round, kSymbols[round % 3]};
    fill(&order, round);
  }
}

static void orders(void) {
  fill_orders();
  printf("turnover %ld, scaled %g, crowded %ld\n", turnover, scale(1.5, 4), crowded(3));
}

PROBED void tick(long worker, long call) { per_thread += worker; }

static pthread_barrier_t all_started;

static void* work(void* number) {
  char name[16];
  snprintf(name, sizeof name, "w<%ld>&", (long)number);
  prctl(PR_SET_NAME, name);
  pthread_barrier_wait(&all_started);
  const long calls = atol(getenv("CALLS"));
  for (long call = 0; call < calls; call++) tick((long)number, call);
  pthread_barrier_wait(&all_started);
  return (void*)per_thread;
}

static void threads(void) {
  pthread_t workers[kWorkers];
  long total = 0;
  pthread_barrier_init(&all_started, NULL, kWorkers);
  for (long index = 0; index < kWorkers; index++) pthread_create(&workers[index], NULL, work, (void*)index);
  for (long index = 0; index < kWorkers; index++) {
    void* result;
    pthread_join(workers[index], &result);
    total += (long)result;
  }
  printf("total %ld\n", total);
}

PROBED void on_signal(int number, siginfo_t* info, void* context) { signals_seen += number; }

static void signals(void) {
  handle(SIGUSR1, on_signal, 0);
  handle(SIGUSR2, on_signal, 0);
  handle(SIGRTMIN + 2, on_signal, 0);
  raise(SIGUSR1);
  raise(SIGUSR2);
  raise(SIGRTMIN + 2);
  printf("seen %d\n", signals_seen);
}

// GDB takes no step while signals come faster than it can pass them on, so they must end.
PROBED void on_alarm(int number, siginfo_t* info, void* context) {
  if (++signals_seen < 100) alarm_in(500 * (signals_seen % 20 + 1));
}

static void alarms(void) {
  handle(SIGALRM, on_alarm, SA_RESTART);
  alarm_in(2000);
  long total = 0;
  for (int round = 0; round < kOrders; round++) total += crowded(3);
  printf("total %ld\n", total);
}

static void count_alarm(int number, siginfo_t* info, void* context) {
  signals_seen++;
  alarm_in(100);
}

static void storm(void) {
  handle(SIGALRM, count_alarm, SA_RESTART);
  alarm_in(100);
  long calls = 0;
  for (; signals_seen < 3000; calls++) REQUIRE(crowded(1) == 3);
  tally("calls", calls);
}

static void crash(void) { fill(NULL, 0); }

static void fail_with_7(void) { exit(7); }

static void children(void) {
  int forked = -1, spawned = -1;
  if (fork() == 0) {
    fill_orders();
    _exit(3);
  }
  wait(&forked);
  pid_t child;
  char* arguments[] = {"sh", "-c", "exit 4", NULL};
  REQUIRE(posix_spawn(&child, "/bin/sh", NULL, NULL, arguments, environ) == 0);
  wait(&spawned);
  printf("statuses %#x %#x\n", forked, spawned);
}

static void* outlive_main(void* main_thread) {
  pthread_join(*(pthread_t*)main_thread, NULL);
  finished();
  exit(5);
}

static void main_first(void) {
  static pthread_t main_thread, other;
  main_thread = pthread_self();
  pthread_create(&other, NULL, outlive_main, &main_thread);
  pthread_exit(NULL);
}

static void again(void) { execl("/proc/self/exe", "market", "orders", NULL); }

static void plugin(void) {
  long total = 0;
  for (long round = 0; round < 2; round++) {
    void* library = dlopen(getenv("PLUGIN"), RTLD_NOW);
    REQUIRE(library != NULL);
    long (*rebate)(long) = (long (*)(long))dlsym(library, "rebate");
    for (long amount = 0; amount < 3; amount++) total += rebate(10 * round + amount);
    dlclose(library);
  }
  printf("total %ld\n", total);
}

static void serve(void) {
  say("ready");
  while (await_line()) {
    fill_orders();
    printf("turnover %ld\n", turnover);
    fflush(stdout);
  }
}

int main(int count, char** arguments) {
  static const struct variant kVariants[] = {VARIANT(orders),     VARIANT(threads), VARIANT(signals),
                                             VARIANT(alarms),     VARIANT(crash),   VARIANT(fail_with_7),
                                             VARIANT(children),   VARIANT(again),   VARIANT(plugin),
                                             VARIANT(main_first), VARIANT(serve),   VARIANT(storm)};
  RUN_VARIANT(arguments, kVariants);
  fflush(stdout);
  finished();
  return 0;
}
