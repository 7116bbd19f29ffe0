// Passes values larger than any limit.
#include "testing.h"

enum { kSize = 1 << 20 };

struct large {
  int first;
  int numbers[kSize];
  int last;
};

struct names {
  const char *a, *b, *c, *d;
};

static struct large large;
static char text[kSize];

PROBED void takes_large(const struct large* large, const char* text) { KEEP(large); }

PROBED void takes_names(const struct names* names) { KEEP(names); }

int main(void) {
  large.first = 1;
  large.last = 2;
  for (int index = 0; index < kSize - 1; index++) text[index] = (char)('a' + index % 26);
  takes_large(&large, text);
  return 0;
}
