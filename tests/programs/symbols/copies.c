// Functions that gcc clones, splits or inlines.
#include "testing.h"

struct pair {
  long first, second;
};

static volatile long sink;

__attribute__((noinline)) static long propagated(long factor, long number) {
  sink = number;
  return number * factor;
}

__attribute__((noinline)) static long scalarised(const struct pair* pair, long number) {
  return pair->second * number;
}

// The test is inlined into callers, and the rest becomes split.part.0.
long split(long number) {
  if (__builtin_expect(number % 4 != 0, 1)) return 0;
  printf("%ld\n", number);
  printf("%ld\n", number * 2);
  printf("%ld\n", number * 3);
  printf("%ld\n", number * 4);
  printf("%ld\n", number * 5);
  printf("%ld\n", number * 6);
  return number;
}

__attribute__((always_inline)) static inline long inlined(long value) {
  sink = value;  // line: inlined body
  return sink * 2;
}

static inline long sometimes_inlined(long value) {
  sink = value;
  return sink + 1;
}

PROBED long first_caller(long number, const struct pair* pair) {
  return propagated(7, number) + scalarised(pair, number) + split(number) + inlined(number);
}

PROBED long second_caller(long number) {
  long total = inlined(number + 1000);
  total += split(number);
  return total + inlined(number + 2000) + sometimes_inlined(number);
}

int main(void) {
  long (*volatile whole_split)(long) = split;
  long (*volatile out_of_line)(long) = sometimes_inlined;
  struct pair pair = {1, 2};
  long total = 0;
  for (long number = 1; number <= 100; number++) {
    total += first_caller(number, &pair);
    total += second_caller(number) + whole_split(number) + out_of_line(number);
  }
  printf("%ld\n", total);
  return 0;
}
