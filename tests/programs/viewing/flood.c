// flood CALLS: calls `outer` that often, and each calls `inner` twice.
#include "testing.h"

PROBED long inner(long number) { return number + 1; }

PROBED long outer(long number) { return inner(number) + inner(-number) - 2; }

int main(int argc, char** argv) {
  for (long number = 0, calls = atol(argv[1]); number < calls; number++) REQUIRE(outer(number) == 0);
  return 0;
}
