// A thousand functions, each with a loop, a call and two ways out. With -DMAIN: the program that calls every
// function of every copy once for each line of input.
#include <stdio.h>

#include "repeat.h"

typedef long Function(const long* values, long count);
long complain(long value);

#ifdef MAIN
extern Function* const __start_functions[];
extern Function* const __stop_functions[];

long complain(long value) { return -value; }

int main(void) {
  const long values[] = {1, 2, 3};
  for (long sum = 0; printf("%ld\n", sum) > 0 && fflush(stdout) == 0 && getchar() != EOF;) {
    for (Function* const* function = __start_functions; function < __stop_functions; function++)
      sum += (*function)(values, 3);
  }
  return 0;
}
#else
#define DEFINE(n)                                                  \
  long unitNNNN_##n(const long* values, long count) {              \
    long sum = 1##n;                                               \
    for (long index = 0; index < count; index++) {                 \
      if (values[index] < 0) return complain(values[index]) + sum; \
      sum += values[index] * index;                                \
    }                                                              \
    return sum;                                                    \
  }
#define NAME(n) unitNNNN_##n,
THOUSAND(DEFINE)
__attribute__((section("functions"), used)) static Function* const all[] = {THOUSAND(NAME)};
#endif
