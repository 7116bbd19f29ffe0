// Fills the orders 1 to 100. Order N is for 10 N items, at a price of N + 1.
#include "orders.h"
#include "testing.h"

int main(int argc, char** argv) {
  const struct customer customers[] = {{"even", 0}, {"odd", 1}};
  long total = 0;
  if (argc > 1) {
    say("ready");
    await_line();
  }
  for (int id = 1; id <= 100; id++) {
    struct order order = {id, id * 10, "WEFT", &customers[id % 2]};
    total += fill_order(&order, id + 1);
  }
  printf("%ld\n", total);
  return 0;
}
