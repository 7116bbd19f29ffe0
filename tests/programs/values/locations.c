// Values that the optimiser has taken apart, changed without an instruction, or kept no address for.
#include <stdio.h>

#include "testing.h"

struct pair {
  long unused, used;
};

volatile long sink;

PROBED void show(long value) { KEEP(value); }

// Clang's callers pass nothing for what these two do not read.
__attribute__((noinline)) long take_pair(struct pair pair) { return sink = pair.used; }

__attribute__((noinline)) long overwrite(long ignored, long kept) {
  show(kept);
  ignored = sink;
  show(ignored);
  return ignored;
}

__attribute__((noinline)) long take_seven(long a, long b, long c, long d, long e, long f, long seventh) {
  show(a);
  return a + b + c + d + e + f + seventh;
}

static inline void add(long* sum, long n) {
  show(n);
  *sum += n;
}

static inline void add_second(const struct pair* pair) { show(pair->used); }

// Its statements have one address.
PROBED long steps(long n) {
  long k = n + 1;
  k *= 2;  // line: after one step
  n = 7;   // line: after two steps
  k += n;  // line: after three steps
  return k;
}

PROBED int halve(int n) {
  const int size = n < 0 ? -n : n;
  const int half = n >> 1;
  const int third = n / 3;
  (void)size, (void)half, (void)third;
  return n + 1;  // line: halved
}

int main(int count, char** words) {
  (void)words;
  long total = count;
  for (long n = 1; n < 4L * count; n++) add(&total, n);
  const struct pair local = {total, total + 1};
  add_second(&local);
  struct pair pair = {111, 222};
  pair.used += sink;
  printf("%ld %ld", total, take_pair(pair));
  show(take_seven(count, 2, 3, 4, 5, 6, count + 6L));
  show(halve(12) + halve(-12));
  printf(" %ld %ld\n", overwrite(333, count), steps(10));
}
