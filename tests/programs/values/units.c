// Knows `struct state` only by name.
#include "values/units.h"

long k = 1000;

PROBED void show(long value) { KEEP(value); }
PROBED int inspect(const struct state* state) { return state == 0; }

int main(void) { return inspect(first()) + inspect(second()); }
