// Its static variable and its constant have the same symbols as those of usdt_operands.c.
#include <sys/sdt.h>

#include "testing.h"

static int level = 222;

void neighbour(void) {
  level++;
  KEEP(&level);
  STAP_PROBE1(app, other_static, level);
  STAP_PROBE1(app, other_constant, 9.25);
}
