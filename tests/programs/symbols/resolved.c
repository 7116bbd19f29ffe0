// Calls functions whose name and code are not one to one.
#include "testing.h"

static long chosen_copy(long number) { return number + 1; }
static long other_copy(long number) { return number + 2; }
static volatile int prefers_other;
static void* choose(void) { return prefers_other ? (void*)other_copy : (void*)chosen_copy; }
long indirect(long number) __attribute__((ifunc("choose")));

PROBED long name_first(long number) { return number + 3; }
long name_second(long number) __attribute__((alias("name_first")));
long name_weak(long number) __attribute__((weak, alias("name_first")));

int main(void) {
  static char from[20000], to[20000];
  long total = 0;
  for (long number = 0; number < 100; number++) {
    const char* needle = "a needle";
    __asm__ volatile("" : "+r"(needle));
    total += (long)strlen(needle) + indirect(number);
    memcpy(to, from, 12345);
    total += name_first(number) + name_second(number) + name_weak(number);
  }
  printf("%ld\n", total);
  return 0;
}
