// Functions that the optimiser clones, splits and inlines.
#include <stdio.h>
#include <stdlib.h>

volatile long sink;

static inline __attribute__((always_inline)) long twice(long value) {
  sink = value;  // line: in twice
  return value * 2;
}

static __attribute__((noinline)) long scaled(long value, long factor) {
  for (long step = 0; step < value; step++) sink += factor;
  return sink;
}

// Its test is inlined into callers, which then call the rest.
long guarded(long value) {
  if (__builtin_expect(value != 7, 1)) return 0;
  for (int round = 0; round < 3; round++) printf("%ld %ld %d\n", value, sink, round);
  for (int round = 0; round < 3; round++) fprintf(stderr, "%ld %ld %d\n", value, sink, round);
  return printf("%ld %ld\n", sink, value) + printf("%ld\n", sink);
}

__attribute__((noinline, cold)) void complain(long value) { sink = -value; }

__attribute__((noinline)) long checked(long value) {
  if (value < 0) {
    complain(value);
    abort();
  }
  // line: no code
  long doubled = twice(value);  // line: calls twice
  return doubled + sink;
}

long other_name(long value) __attribute__((alias("checked")));

int main(int argc, char** argv) {
  long total = scaled(argc, 3) + scaled(argc + 1, 3);
  for (int index = 0; index < argc; index++) {  // line: loop
    total += twice(argv[index][0]);             // line: loop body
  }
  return (int)(guarded(argc) + guarded(total) + checked(total));
}
