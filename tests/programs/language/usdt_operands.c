// USDT arguments in each kind of operand. It is linked with usdt_neighbour.c.
#include <sys/sdt.h>

#include "testing.h"

struct {
  int first, second;
  long third;
} settings = {1, -2, 3};
int table[4] = {10, 11, 12, 13};
__thread int own = 77;
__thread long owned[4] = {5, 6, 7, 8};
static int level = 111;

void neighbour(void);

PROBED void fire(long index, signed char small, unsigned short medium) {
  level++;
  KEEP(0);
  STAP_PROBE3(app, globals, settings.second, settings.third, table[index]);
  STAP_PROBE3(app, thread_locals, own, owned[2], owned[index]);
  STAP_PROBE2(app, constants, 1.5, -2.5F);
  STAP_PROBE4(app, small, small, medium, -5, 4000000000U);
  STAP_PROBE1(app, own_static, level);
}

int main(int argc, char** argv) {
  KEEP(argv);
  KEEP(&level);
  fire(argc + 2, (signed char)(argc - 8), (unsigned short)(argc + 64999));
  neighbour();
  return 0;
}
