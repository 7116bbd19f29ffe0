// Two spans at one address. Between two lines of input it floods the ring, ends one and begins the other.
#include <weft/trace.h>

#include "testing.h"

PROBED void visit(int round) {
  WEFT_SPAN(app, visit);
  say(round == 0 ? "ready" : "flooded");
  await_line();
  for (int number = 0; round == 0 && number < 10000; number++) WEFT_TRACE(app, tick);
}

int main(void) {
  say("ready");
  await_line();
  for (int round = 0; round < 3; round++) visit(round);
  return 0;
}
