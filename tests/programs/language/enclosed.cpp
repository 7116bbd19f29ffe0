// Calls `leaf` inside and outside other functions, and tells it which.
#include <pthread.h>
#include <setjmp.h>
#include <ucontext.h>

#include "testing.h"

extern "C" {

PROBED void leaf(int is_inside) { KEEP(is_inside); }

static jmp_buf escape;
[[maybe_unused]] static ucontext_t fibers[2];

PROBED void leave_by(int way) {
  leaf(1);
  if (way == 1) longjmp(escape, 1);
  if (way == 2) throw way;
}

PROBED void serve(int way) {
  if (way == 3) return leave_by(0);
  if (way == 4) serve(0);
  if (way == 5) {
    say("inside");
    await_line();
  }
#ifdef FIBERS
  if (way == 6) swapcontext(&fibers[0], &fibers[1]);
#endif
  leave_by(way);
  KEEP(way);
}

static inline __attribute__((always_inline)) void folded_in(int times) {
  for (int round = 0; round < times; round++) leaf(1);
}

static void every_way() {
  for (volatile int way = 0; way < 5; way = way + 1) {
    leaf(0);
    try {
      if (setjmp(escape) == 0) serve(way);
    } catch (int) {
      leaf(0);
    }
  }
  leaf(0);
}

static void ways() {
  pthread_t thread;
  every_way();
  REQUIRE(pthread_create(
              &thread, nullptr, [](void*) -> void* { return every_way(), nullptr; }, nullptr) == 0);
  pthread_join(thread, nullptr);
}

static void waiting() {
  do {
    serve(5);
    leaf(0);
    say("outside");
  } while (await_line());
}

static void inlined() {
  leaf(0);
  folded_in(getpid() > 0 ? 3 : 1);
  leaf(0);
}

static void switching() {
#ifdef FIBERS
  static char stack[1 << 16];
  getcontext(&fibers[1]);
  fibers[1].uc_stack = {stack, 0, sizeof stack};
  fibers[1].uc_link = &fibers[0];
  makecontext(
      &fibers[1], [] { serve(0); }, 0);
  leaf(0);
  serve(6);
  leaf(0);
#endif
}
}

int main(int, char** argv) {
  static const variant variants[] = {VARIANT(ways), VARIANT(waiting), VARIANT(inlined), VARIANT(switching)};
  return RUN_VARIANT(argv, variants);
}
