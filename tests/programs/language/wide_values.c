// Arguments and results that take the x87 stack, two registers, or a whole vector register.
#include <complex.h>

#include "testing.h"

typedef float Floats __attribute__((vector_size(16)));

struct boxed {
  long double inside;
};

struct lanes {
  Floats all;
};

union mixed {
  long double real;
  long whole;
};

PROBED long double doubled(long double value) { return value * 2; }
PROBED long double by_tail_call(long double value) { return doubled(value); }
PROBED long double complex turned(long double complex value) { return conjl(value); }
PROBED struct boxed box(int number) { return (struct boxed){number + 0.5L}; }
PROBED union mixed mix(long number) { return (union mixed){.whole = number}; }
PROBED struct lanes spread(float first) { return (struct lanes){{first, 2, 3, 4}}; }
PROBED double complex scaled(double complex value) { return value * 2; }
PROBED __int128 shifted(__int128 value) { return value << 70; }

int main(int argc, char** argv) {
  KEEP(argv);
  printf("%Lg\n", doubled(argc + 0.5L));
  printf("%Lg\n", by_tail_call(argc - 1.25L));
  const long double complex result = turned(argc + 2.0L * I);
  printf("%Lg %Lg %Lg\n", creall(result), cimagl(result), box(argc).inside);
  printf("%ld %g\n", mix(argc).whole, spread((float)argc).all[3]);
  printf("%g %d\n", cimag(scaled(argc + 2.0 * I)), (int)(shifted(argc + 2) >> 70));
  return 0;
}
