// Built without PIE. Reserves every free page below 4 GiB, then for each line of input calls the functions
// that the command line names with 1 to 100.
#include <dlfcn.h>
#include <sys/mman.h>

#include "testing.h"

enum { kPageSize = 4096 };

static void reserve(unsigned long start, unsigned long size) {
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE;
  if (mmap((void*)start, size, PROT_NONE, flags, -1, 0) != MAP_FAILED || size == kPageSize) return;
  reserve(start, size / 2);
  reserve(start + size / 2, size / 2);
}

int main(int argc, char** argv) {
  for (unsigned long size = kPageSize; size < 1UL << 32; size *= 2) reserve(size, size);
  say("ready");
  while (await_line()) {
    unsigned long digest = 0;
    for (int index = 1; index < argc; index++) {
      long (*function)(long) = (long (*)(long))dlsym(RTLD_DEFAULT, argv[index]);
      for (long number = 1; number <= 100; number++) digest = digest * 1000003 + function(number);
    }
    printf("%lx\n", digest);
    fflush(stdout);
  }
  return 0;
}
