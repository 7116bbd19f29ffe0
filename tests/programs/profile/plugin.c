// Built twice, with WORK as two names.
#include "profile/spin.h"

PROBED void WORK(void) { spin(100); }

void run(void) {
  WORK();
  KEEP(0);
}
