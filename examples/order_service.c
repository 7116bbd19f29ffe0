// A small order service with a bug: now and then its books do not balance. `./dev demo` finds out why.
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { kWorkers = 4, kOrdersPerBatch = 500 };

struct order {
  long id;
  char symbol[8];
  uint32_t quantity;
  uint32_t price_cents;
};

static const struct order kStocks[] = {
    {.symbol = "ACME", .price_cents = 1250},
    {.symbol = "BOLT", .price_cents = 8900},
    {.symbol = "GOLD", .price_cents = 241000},
};

static atomic_long last_order_id;
static atomic_long shortfall_cents;

// Nearly all orders are small.
static struct order receive_order(void) {
  const long id = atomic_fetch_add(&last_order_id, 1) + 1;
  struct order order = kStocks[id % 3];
  order.id = id;
  order.quantity = (uint32_t)(id % 20011 == 0 ? 20000 + id % 9000 : 1 + id % 500);
  return order;
}

// It stands for another system, which knows only that money is missing.
__attribute__((noinline)) void post_to_ledger(const struct order* order, long charge_cents) {
  const long missing = (long)order->quantity * order->price_cents - charge_cents;
  if (missing != 0) atomic_fetch_add(&shortfall_cents, missing);
}

__attribute__((noinline)) void settle(const struct order* order) {
  const long charge_cents = order->quantity * order->price_cents;
  post_to_ledger(order, charge_cents);  // the demo probes this line
}

static void* work(void* unused) {
  for (;;) {
    for (int count = 0; count < kOrdersPerBatch; count++) {
      const struct order order = receive_order();
      settle(&order);
    }
    usleep(5000);
  }
  return unused;
}

int main(void) {
  // Where Yama is on, only a parent may attach without this.
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  for (int worker = 0; worker < kWorkers; worker++) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, work, NULL) != 0) return 1;
  }
  for (;;) {
    usleep(500000);
    const long shortfall = atomic_load(&shortfall_cents);
    if (shortfall == 0) continue;
    printf("audit: after %ld orders, the books are short by $%ld\n", atomic_load(&last_order_id),
           shortfall / 100);
    fflush(stdout);
  }
}
