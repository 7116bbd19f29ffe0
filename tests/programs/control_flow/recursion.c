// recursion DEPTH
#include "testing.h"

PROBED void at_bottom(void) { KEEP(0); }

PROBED long descend(long depth) {
  if (depth == 0) {
    at_bottom();
    return 0;
  }
  long below = descend(depth - 1);
  KEEP(below);
  return below + 1;
}

PROBED long afterwards(long number) { return number + 1; }

int main(int argc, char** argv) {
  printf("%ld\n", descend(atol(argv[1])));
  printf("%ld\n", afterwards(41));
  return 0;
}
