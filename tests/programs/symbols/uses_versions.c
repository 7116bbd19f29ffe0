#include "testing.h"

long answer(long number);
long old_answer(long number);
__asm__(".symver old_answer, answer@VERSION_1");

int main(void) {
  for (long number = 0; number < 30; number++) printf("%ld\n", old_answer(0));
  for (long number = 0; number < 70; number++) printf("%ld\n", answer(0));
  return 0;
}
