// Coroutines that take turns on one stack, as greenlets do: each is copied away while the other runs.
#include <stdio.h>
#include <string.h>
#include <ucontext.h>

enum { kCoroutines = 2, kTurns = 5 };

static char stack[1 << 16];
static char copies[kCoroutines][sizeof stack];
static ucontext_t scheduler;
static ucontext_t contexts[kCoroutines];
static int current;
static int next_number = 100;

__attribute__((noinline)) int work(int number) {
  swapcontext(&contexts[current], &scheduler);
  return number;  // line: resumed
}

static void run(void) {
  for (;;) printf("%d\n", work(next_number++));
}

int main(void) {
  for (int turn = 0; turn < kTurns * kCoroutines; turn++) {
    current = turn % kCoroutines;
    memcpy(stack, copies[current], sizeof stack);
    if (turn < kCoroutines) {
      getcontext(&contexts[current]);
      contexts[current].uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
      makecontext(&contexts[current], run, 0);
    }
    swapcontext(&scheduler, &contexts[current]);
    memcpy(copies[current], stack, sizeof stack);
  }
}
