// One of two units with location lists, and with a struct of a name that the other has too.
#include "values/units.h"

struct state {
  double second;
};

PROBED struct state* second(void) {
  static struct state own = {1};
  long k = 60;
  show(0);  // line: in second
  k = 61;
  show(k);
  return &own;
}
