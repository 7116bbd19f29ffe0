// Twice: prints `ready` and waits for a line, at a moment when it has yet to return into the first bytes
// of a function. Then prints the result.
#include <sys/mman.h>
#include <ucontext.h>

#include "testing.h"

int load_second(int number, const int* pointer);
long raw_read(int descriptor, void* buffer, size_t size);
long call_back(long (*function)(void));

static int* page;
static ucontext_t main_context, fiber_context;
static char other_stack[1 << 17];

static long park(void) {
  say("ready");
  await_line();
  return 42;
}

static void park_in_handler(int signal_number, siginfo_t* info, void* context) {
  park();
  REQUIRE(mprotect(page, 4096, PROT_READ) == 0);
}

static void raise_another(int signal_number, siginfo_t* info, void* context) { raise(SIGUSR1); }

static void load_from_protected_page(void) {
  page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  printf("result %d\n", load_second(41, page));
}

static void use_alternate_stack(void) {
  stack_t stack = {.ss_sp = other_stack, .ss_size = sizeof other_stack};
  REQUIRE(sigaltstack(&stack, NULL) == 0);
}

static void signal_frame(void) {
  handle(SIGSEGV, park_in_handler, 0);
  load_from_protected_page();
}

static void frame_on_alternate_stack(void) {
  use_alternate_stack();
  handle(SIGSEGV, park_in_handler, SA_ONSTACK);
  load_from_protected_page();
}

// The frame that matters is on the main stack, and the thread is on the other.
static void frame_under_another(void) {
  use_alternate_stack();
  handle(SIGSEGV, raise_another, 0);
  handle(SIGUSR1, park_in_handler, SA_ONSTACK);
  load_from_protected_page();
}

static void system_call(void) {
  char byte = 0;
  say("ready");
  printf("result %ld\n", 41 + raw_read(STDIN_FILENO, &byte, 1));
}

static void return_address(void) { printf("result %ld\n", call_back(park)); }

static long leave_fiber(void) {
  swapcontext(&fiber_context, &main_context);
  return 42;
}

static void fiber(void) { printf("result %ld\n", call_back(leave_fiber)); }

static void suspended_fiber(void) {
  getcontext(&fiber_context);
  fiber_context.uc_stack = (stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack};
  fiber_context.uc_link = &main_context;
  makecontext(&fiber_context, fiber, 0);
  swapcontext(&main_context, &fiber_context);
  park();
  swapcontext(&main_context, &fiber_context);
}

int main(int argc, char** argv) {
  const struct variant variants[] = {
      VARIANT(signal_frame), VARIANT(frame_on_alternate_stack), VARIANT(frame_under_another),
      VARIANT(system_call),  VARIANT(return_address),           VARIANT(suspended_fiber),
  };
  RUN_VARIANT(argv, variants);
  return RUN_VARIANT(argv, variants);
}
