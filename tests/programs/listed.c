// Has one of each thing that `weft list` shows.
#include <sys/sdt.h>

#include "testing.h"

struct order {
  int quantity;
  long cents;
};

static inline long taxed(long cents) {
  KEEP(cents);
  return cents + cents / 5;
}

PROBED long price(const struct order* order, double discount) {            // line: price
  long net = (long)((double)(order->quantity * order->cents) * discount);  // line: net
  long gross = taxed(net);                                                 // line: gross
#ifndef WITHOUT_USDT
  DTRACE_PROBE2(shop, priced, gross, order->quantity);
#endif
  return gross;
}

int main(void) {
  struct order order = {3, 250};
  say("ready");
  while (await_line()) printf("%ld\n", taxed(price(&order, 0.5)));
  return 0;
}
