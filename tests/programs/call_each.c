// Calls each function named on the command line with 1 to 100, and prints a digest of what it returned.
#include <dlfcn.h>

#include "testing.h"

int main(int argc, char** argv) {
  for (int index = 1; index < argc; index++) {
    long (*function)(long) = (long (*)(long))dlsym(RTLD_DEFAULT, argv[index]);
    REQUIRE(function != NULL);
    unsigned long digest = 0;
    for (long number = 1; number <= 100; number++) digest = digest * 1000003 + function(number);
    printf("%s %lx\n", argv[index], digest);
  }
  return 0;
}
