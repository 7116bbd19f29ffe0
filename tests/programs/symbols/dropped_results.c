// Local functions that the compiler clones. It takes the result out of those whose callers ignore it.
#include "testing.h"

#define CLONED __attribute__((noinline)) static

struct pair {
  long first, second;
};

static volatile long sink;
static volatile double real_sink;

#define WHOLE(name)                         \
  CLONED long name(const struct pair* it) { \
    sink = __LINE__;                        \
    return it->second * 3;                  \
  }
#define REAL(name)                            \
  CLONED double name(const struct pair* it) { \
    sink = __LINE__;                          \
    return (double)it->second / 4;            \
  }

WHOLE(ignored)
WHOLE(ignored_in_tail_call)
WHOLE(ignored_further_out)
REAL(ignored_real)
WHOLE(used)
WHOLE(used_in_tail_call)
WHOLE(used_further_out)
REAL(used_as_argument)

CLONED long hands_on_in_vain(const struct pair* it) { return ignored_further_out(it); }
CLONED long hands_on(const struct pair* it) { return used_further_out(it); }

PROBED void returns_nothing(const struct pair* it) { ignored_in_tail_call(it); }
PROBED long returns_it(const struct pair* it) { return used_in_tail_call(it); }
PROBED void takes(double value) { real_sink = value; }

PROBED void call_all(const struct pair* it) {
  ignored(it);
  ignored_real(it);
  returns_nothing(it);
  hands_on_in_vain(it);
  used(it);
  sink = used(it);
  sink = returns_it(it);
  sink = hands_on(it);
  takes(used_as_argument(it));
}

int main(void) {
  sink = 10;
  const struct pair pair = {1, sink};
  call_all(&pair);
  return 0;
}
