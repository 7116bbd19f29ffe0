// stripped [moved]: weigh is called 10 times, with 1 to 10 kilos. With `moved`, the program first puts its
// code in anonymous memory, as servers do for huge pages, waits for a line, and stays until its input ends.
#include "stripped.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

extern char etext[], _init[];

__attribute__((noinline)) long weigh(const struct parcel* parcel) {
  __asm__ volatile("" : : "r"(parcel) : "memory");
  for (volatile int spin = 0; spin < 10000000; spin++) continue;
  return 1000 * parcel->kilos;  // line: weighs
}

static int move_code(void) {
  char* const start = (char*)((long)_init & -4096);
  const size_t size = (etext - start + 4095) & -4096;
  char* const copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(copy, start, size);
  mprotect(copy, size, PROT_READ | PROT_EXEC);
  if (mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) == MAP_FAILED) return 1;
  puts("ready");
  fflush(stdout);
  return getchar() == EOF;
}

int main(int argc, char** argv) {
  if (argc > 1 && move_code() != 0) return 1;
  long grams = 0;
  for (int kilos = 1; kilos <= 10; kilos++) grams += weigh(&(struct parcel){"Oslo", kilos});
  printf("%ld\n", grams);
  fflush(stdout);
  return argc > 1 && getchar() != EOF;
}
