// One of two units with location lists, and with a struct of a name that the other has too.
#include "values/units.h"

struct state {
  int first;
};

PROBED struct state* first(void) {
  static struct state own = {1};
  long k = 50;
  show(0);  // line: in first
  k = 51;
  show(k);
  return &own;
}
