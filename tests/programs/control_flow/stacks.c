// Leaves functions without returning, and switches between stacks.
#include <pthread.h>
#include <setjmp.h>
#include <ucontext.h>

#include "testing.h"

enum { kFibers = 10, kTurns = 10, kStackSize = 1 << 16 };

static jmp_buf escape;
static ucontext_t scheduler, fibers[kFibers];
static _Alignas(16) char stacks[kFibers][kStackSize];
static char shared_stack[kStackSize];
static int current;

PROBED long jumps_out(long number) {
  if (number % 4 == 0) longjmp(escape, 1);
  return number * 2;
}

PROBED long jumped_over(long number) { return jumps_out(number) + 1; }

PROBED long jumped_to(long number) {
  if (setjmp(escape) != 0) return -1;
  return jumped_over(number);
}

static void long_jumps(void) {
  for (long number = 1; number <= 100; number++) printf("%ld\n", jumped_to(number));
}

PROBED long yields(long number) {
  swapcontext(&fibers[current], &scheduler);
  return number * 2;
}

static void fiber_main(int fiber) {
  for (long turn = 0; turn < kTurns; turn++) printf("%ld\n", yields(turn * kFibers + fiber + 1));
}

static void make_fiber(int fiber, char* stack) {
  getcontext(&fibers[fiber]);
  fibers[fiber].uc_stack = (stack_t){.ss_sp = stack, .ss_size = kStackSize};
  fibers[fiber].uc_link = &scheduler;
  makecontext(&fibers[fiber], (void (*)(void))fiber_main, 1, fiber);
}

static void* resume_all(void* unused) {
  for (current = 0; current < kFibers; current++) swapcontext(&scheduler, &fibers[current]);
  return NULL;
}

static void own_stacks(void) {
  for (int fiber = 0; fiber < kFibers; fiber++) make_fiber(fiber, stacks[fiber]);
  for (int turn = 0; turn <= kTurns; turn++) resume_all(NULL);
}

// The main thread and new ones take turns, so each call returns on another thread than it began on.
static void changing_threads(void) {
  for (int fiber = 0; fiber < kFibers; fiber++) make_fiber(fiber, stacks[fiber]);
  for (int turn = 0; turn <= kTurns; turn++) {
    pthread_t thread;
    if (turn % 2 == 0) {
      resume_all(NULL);
    } else {
      REQUIRE(pthread_create(&thread, NULL, resume_all, NULL) == 0);
      pthread_join(thread, NULL);
    }
  }
}

// All fibers run on one stack, whose contents are moved away and back.
static void copied_stacks(void) {
  for (int turn = 0; turn <= kTurns; turn++) {
    for (current = 0; current < kFibers; current++) {
      memcpy(shared_stack, stacks[current], kStackSize);
      if (turn == 0) make_fiber(current, shared_stack);
      swapcontext(&scheduler, &fibers[current]);
      memcpy(stacks[current], shared_stack, kStackSize);
    }
  }
}

int main(int argc, char** argv) {
  const struct variant variants[] = {VARIANT(long_jumps), VARIANT(own_stacks), VARIANT(changing_threads),
                                     VARIANT(copied_stacks)};
  return RUN_VARIANT(argv, variants);
}
