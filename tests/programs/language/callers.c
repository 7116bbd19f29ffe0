// Callers that the compiler inlines, clones, splits and lays end to end. No two call equally often.
#include <setjmp.h>

#include "testing.h"

#define INLINED static inline __attribute__((always_inline))

volatile int sink;

PROBED void leaf(int number) { sink = number; }

INLINED void tiny(int number) {
  sink = number + 1;  // line: in tiny
}

INLINED void middle(int number) {
  tiny(number);
  leaf(number);
  sink = 0;
}

PROBED void outer(int number) {
  middle(number);
  for (int turn = 0; turn < 2; turn++) {
    leaf(number);
    sink = turn;
  }
}

PROBED void direct(int number) { tiny(number); }

static __attribute__((noinline)) void cloned(int number, int unused) {
  (void)unused;
  leaf(number);
  sink = 1;
}

PROBED __attribute__((cold)) void rarely(void) { sink = 2; }

PROBED void has_cold_part(int number) {
  if (number == 0) {
    rarely();
    leaf(number);
    rarely();
  }
  sink = 3;
}

// GCC inlines the test into the callers, and makes the rest a function of its own.
static void split(int number) {
  if (__builtin_expect(number < 0, 1)) return;
  srand(1);  // line: in the rest
  srand(2);
  srand(3);
  srand(4);
  srand(5);
  srand(6);
  srand(7);
  srand(8);
  srand(9);
}

PROBED void first_user(int number) {
  split(number);
  sink = 4;
}

PROBED void second_user(int number) {
  split(number);
  split(number + 1);
  sink = 5;
}

static jmp_buf way_back;

PROBED __attribute__((noreturn)) void give_up(void) { longjmp(way_back, 1); }

// The return address of `ends_in_call` is the entry of `follows`, whose first instruction is a trap.
void ends_in_call(void);
void follows(void);
__asm__(
    ".pushsection .text\n"
    ".globl ends_in_call, follows\n"
    ".type ends_in_call, @function\n"
    "ends_in_call: .cfi_startproc\n"
    "  sub $8, %rsp; .cfi_def_cfa_offset 16\n"
    "  call give_up; .cfi_endproc\n"
    ".size ends_in_call, . - ends_in_call\n"
    ".type follows, @function\n"
    "follows: .cfi_startproc\n"
    "  ud2; nop; nop; nop; ret; .cfi_endproc\n"
    ".size follows, . - follows\n"
    ".popsection");

PROBED void takes_pointer(void (*function)(void)) { KEEP(function); }

PROBED void on_trap(int number, siginfo_t* details, void* context) {
  KEEP(details);
  KEEP(context);
  longjmp(way_back, number);
}

int main(void) {
  for (int turn = 0; turn < 5; turn++) outer(turn);
  for (int turn = 0; turn < 3; turn++) direct(turn);
  for (int turn = 0; turn < 7; turn++) cloned(turn, 1);
  for (int turn = 0; turn < 4; turn++) has_cold_part(turn % 2);
  first_user(1);
  second_user(1);
  handle(SIGILL, on_trap, 0);
  takes_pointer(follows);
  if (setjmp(way_back) == 0) follows();
  if (setjmp(way_back) == 0) ends_in_call();
  return 0;
}
