// samples COUNT: calls `sample` with 0 to COUNT - 1; every third call comes through `via_third`.
#include "testing.h"

static const char* const kNames[] = {"zero", "one", "two", "three"};

PROBED void sample(long number, const char* name, double half) {
  __asm__ volatile("" : : "r"(number), "r"(name), "x"(half));
}

// The name is copied, so that equal keys have different addresses and different bytes after their end.
__attribute__((always_inline)) static inline void sample_with_copy(long number) {
  char buffer[32];
  memset(buffer, (int)number | 1, sizeof buffer);
  const char* name = kNames[number % 4];
  sample(number, memcpy(buffer + number % 7, name, strlen(name) + 1), (double)number / 2);
  KEEP(buffer);
}

PROBED void via_third(long number) { sample_with_copy(number); }
PROBED void via_others(long number) { sample_with_copy(number); }

int main(int argc, char** argv) {
  for (long number = 0; number < atol(argv[1]); number++)
    number % 3 == 0 ? via_third(number) : via_others(number);
  say("done");
  return 0;
}
