#include "orders.h"

#include "testing.h"

long orders_filled;

PROBED long fill_order(const struct order* order, int price) {
  long cost = (long)order->quantity * price;
  KEEP(cost);
  orders_filled++;  // line: filled
  KEEP(cost);
  return cost;
}
