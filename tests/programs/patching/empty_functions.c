// Functions of one byte. Without alignment each touches the next, and the last one ends the section.
#include "testing.h"

void last(void);

PROBED void first(void) { KEEP(0); }
PROBED void second(void) { KEEP(1); }

int main(void) {
  long sum = 0;
  for (int round = 0; round < 100; round++) {
    first();
    if (round % 2 == 0) second();
    if (round % 4 == 0) last();
    sum += (long)round * round;
    KEEP(sum);
  }
  printf("%ld\n", sum);
  return 0;
}

PROBED void last(void) { KEEP(2); }
