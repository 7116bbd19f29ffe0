// Calls whose numbers follow from arithmetic. A nap is time that must show up in one place only.
#include <pthread.h>
#include <setjmp.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>

#include "testing.h"

// Keeps the call before it from being a tail call.
#define GO_ON() KEEP(0)

namespace {

constexpr int kNapMicroseconds = 50'000;
constexpr size_t kStackSize = 1 << 18;

__attribute__((always_inline)) inline void nap() {
  usleep(kNapMicroseconds);
  GO_ON();
}

}  // namespace

PROBED void leaf() { GO_ON(); }

PROBED long fib(long n) {
  if (n < 2) return n;
  long sum = fib(n - 1) + fib(n - 2);
  __asm__ volatile("" : "+r"(sum));
  return sum;
}

PROBED void pong(int depth);

PROBED void ping(int depth) {
  depth == 0 ? nap() : pong(depth - 1);
  GO_ON();
}

PROBED void pong(int depth) {
  ping(depth);
  GO_ON();
}

PROBED void recursion() {
  printf("%ld\n", fib(10));
  ping(5);
  GO_ON();
}

PROBED void descend(long depth) {
  if (depth > 1) descend(depth - 1);
  GO_ON();
}

PROBED void deep() {
  descend(100'000);
  leaf();
  GO_ON();
}

PROBED void* descend_very_far(void*) {
  descend(600'000);
  leaf();
  return nullptr;
}

PROBED void too_deep() {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 64 << 20);
  pthread_t thread;
  REQUIRE(pthread_create(&thread, &attributes, descend_very_far, nullptr) == 0);
  REQUIRE(pthread_join(thread, nullptr) == 0);
}

PROBED void napper() { nap(); }
PROBED void jumps_to_napper() { napper(); }
PROBED void jumps_to_library() { usleep(kNapMicroseconds); }
PROBED void jumps_through(void (*target)()) { target(); }
PROBED bool is_odd(long n);
PROBED bool is_even(long n) { return n == 0 || is_odd(n - 1); }
PROBED bool is_odd(long n) { return n != 0 && is_even(n - 1); }

PROBED void tail_calls() {
  jumps_to_napper();
  jumps_to_library();
  nap();
  for (int round = 0; round < 3; round++) jumps_through(leaf);
  printf("%d\n", is_even(2'000'000));
  GO_ON();
}

struct Guard {
  PROBED ~Guard() { GO_ON(); }
};

PROBED void thrower(int round) {
  if (round % 4 == 0) throw round;
  GO_ON();
}

PROBED void guarded(int round) {
  const Guard guard;
  thrower(round);
}

PROBED void exceptions() {
  for (int round = 0; round < 100; round++) {
    try {
      guarded(round);
    } catch (int) {
      if (round == 0) nap();
    }
    leaf();
  }
  GO_ON();
}

sigjmp_buf landing;

PROBED void leaps(int depth) {
  if (depth == 0) siglongjmp(landing, 1);
  if (depth > 0) leaps(depth - 1);
  GO_ON();
}

PROBED int compare(const void* left, const void* right) { return *(const char*)left - *(const char*)right; }

PROBED void long_jumps() {
  for (volatile int round = 0; round < 10; round = round + 1) {
    if (sigsetjmp(landing, 0) == 0) leaps(2);
    if (round == 0) nap();
    char letters[] = {'b', 'a'};
    qsort(letters, 2, 1, compare);
  }
}

ucontext_t scheduler_context, fiber_contexts[2];

PROBED void yield(int fiber) { swapcontext(&fiber_contexts[fiber], &scheduler_context); }

PROBED void first_fiber() {
  for (int round = 0; round < 5; round++) {
    yield(0);
    leaf();
  }
  nap();
}

PROBED void second_fiber() {
  for (int round = 0; round < 5; round++) {
    leaf();
    leaf();
    yield(1);
  }
  GO_ON();
}

PROBED void fibers() {
  void (*const bodies[])() = {first_fiber, second_fiber};
  for (int fiber = 0; fiber < 2; fiber++) {
    getcontext(&fiber_contexts[fiber]);
    fiber_contexts[fiber].uc_stack = {malloc(kStackSize), 0, kStackSize};
    fiber_contexts[fiber].uc_link = &scheduler_context;
    makecontext(&fiber_contexts[fiber], bodies[fiber], 0);
  }
  for (int turn = 0; turn < 12; turn++) {
    swapcontext(&scheduler_context, &fiber_contexts[turn % 2]);
    if (turn == 3) nap();
    leaf();
  }
  GO_ON();
}

PROBED void handler(int number, siginfo_t*, void*) {
  leaf();
  if (number == SIGUSR2) siglongjmp(landing, 1);
}

PROBED void raiser(int number) {
  raise(number);
  leaf();
  GO_ON();
}

PROBED void* takes_signals(void* signal_stack) {
  const stack_t stack = {signal_stack, 0, kStackSize};
  if (signal_stack != nullptr) REQUIRE(sigaltstack(&stack, nullptr) == 0);
  for (volatile int round = 0; round < 10; round = round + 1) {
    if (sigsetjmp(landing, 1) == 0) raiser(round % 2 == 0 ? SIGUSR1 : SIGUSR2);
    leaf();
  }
  return nullptr;
}

// On the thread's own stack, on one below it, and on one above it.
PROBED void signals() {
  handle(SIGUSR1, handler, SA_ONSTACK);
  handle(SIGUSR2, handler, SA_ONSTACK);
  char* memory =
      (char*)mmap(nullptr, 3 * kStackSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (char* signal_stack : (char*[]){nullptr, memory, memory + 2 * kStackSize}) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, memory + kStackSize, kStackSize);
    pthread_t thread;
    REQUIRE(pthread_create(&thread, &attributes, takes_signals, signal_stack) == 0);
    REQUIRE(pthread_join(thread, nullptr) == 0);
  }
}

volatile long alarms;

PROBED void on_alarm(int, siginfo_t*, void*) {
  alarms = alarms + 1;
  alarm_in(200);
  GO_ON();
}

PROBED void timer() {
  handle(SIGALRM, on_alarm, 0);
  alarm_in(200);
  long rounds = 0;
  for (; alarms < 200; rounds++) fib(10);
  mask_signal(SIG_BLOCK, SIGALRM);
  tally("rounds", rounds);
  tally("alarms", alarms);
}

PROBED void* worker(void*) {
  for (int round = 0; round < 100'000; round++) leaf();
  nap();
  pthread_exit(nullptr);
}

PROBED void threads() {
  pthread_t handles[4];
  for (pthread_t& thread : handles) REQUIRE(pthread_create(&thread, nullptr, worker, nullptr) == 0);
  for (pthread_t thread : handles) REQUIRE(pthread_join(thread, nullptr) == 0);
}

PROBED void exits() {
  nap();
  exit(3);
}

PROBED void forks() {
  const pid_t child = fork();
  fib(10);
  if (child == 0) _exit(0);
  REQUIRE(waitpid(child, nullptr, 0) == child);
}

PROBED void serve() {
  say("ready");
  while (await_line()) {
    fib(10);
    nap();
    say("done");
  }
  GO_ON();
}

PROBED void* idles(void*) {
  for (;;) pause();
}

PROBED void with_idle_thread() {
  pthread_t thread;
  REQUIRE(pthread_create(&thread, nullptr, idles, nullptr) == 0);
  serve();
  GO_ON();
}

PROBED void handler_that_jumps(int, siginfo_t*, void*) { getpid(); }

PROBED void jumping_handler() {
  handle(SIGUSR1, handler_that_jumps, 0);
  for (int round = 0; round < 3; round++) raiser(SIGUSR1);
  GO_ON();
}

PROBED void on_demand() {
  serve();
  GO_ON();
}

int main(int, char** argv) {
  const variant variants[] = {VARIANT(recursion),      VARIANT(deep),
                              VARIANT(too_deep),       VARIANT(tail_calls),
                              VARIANT(exceptions),     VARIANT(long_jumps),
                              VARIANT(fibers),         VARIANT(signals),
                              VARIANT(timer),          VARIANT(threads),
                              VARIANT(exits),          VARIANT(forks),
                              VARIANT(on_demand),      VARIANT(with_idle_thread),
                              VARIANT(jumping_handler)};
  RUN_VARIANT(argv, variants);
  GO_ON();
}
