// The order service of the manual. Its books do not balance, and a few of its requests are slow:
// docs/tutorial.md finds out why. The pages name its line 88, and its functions and variables.
//   gcc -O2 -g -pthread -Iinclude examples/orders.c -o server
//   ./server [REQUESTS]
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>
#include <weft/trace.h>

// Keeps functions apart, as the many files of a real service would.
#define APART __attribute__((noinline))

enum { kWorkers = 2, kTokensPerRefill = 1000, kRoundsOfWork = 10000 };

struct order {
  long id;
  char symbol[8];
  uint32_t qty;
  uint32_t price;  // in cents
};

struct request {
  const char* path;
  struct order order;
  char body[];
};

static const struct order kStocks[] = {
    {.symbol = "ACME", .price = 1250},
    {.symbol = "BOLT", .price = 8900},
    {.symbol = "GOLD", .price = 241000},
};

static long most_requests = LONG_MAX;
static atomic_long last_id;
static atomic_long shortfall;
static pthread_mutex_t quota_lock = PTHREAD_MUTEX_INITIALIZER;
static long tokens = kTokensPerRefill;

// Stands for the network. Nearly all orders are small.
APART struct request* receive(long id) {
  usleep(100);
  struct request* request = malloc(sizeof *request + (size_t)(id % 200));
  if (request == NULL) abort();
  request->path = id % 4 == 0 ? "/sell" : "/buy";
  request->order = kStocks[id % 3];
  request->order.id = id;
  request->order.qty = (uint32_t)(id % 211 == 0 ? 20000 + id % 9000 : 1 + id % 500);
  return request;
}

APART void refill_quota(void) {
  WEFT_SPAN(quota, refill);
  const int settings = open("quota.conf", O_RDONLY | O_CLOEXEC);
  if (settings >= 0) close(settings);
  usleep(20000);  // stands for a round trip to another server
  tokens = kTokensPerRefill;
  WEFT_PRINTF(quota, granted, "got %ld tokens", tokens);
}

APART void take_token(void) {
  pthread_mutex_lock(&quota_lock);
  if (--tokens == 0) refill_quota();
  pthread_mutex_unlock(&quota_lock);
}

APART uint64_t checksum(uint64_t seed) {
  for (int round = 0; round < kRoundsOfWork; round++) seed = seed * 6364136223846793005U + (seed >> 33);
  return seed;
}

// Stands for another system, which knows only that money is missing.
APART void post_to_ledger(const struct order* o, long charge) {
  const long missing = (long)o->qty * o->price - charge;
  if (missing != 0) atomic_fetch_add(&shortfall, missing);
}

// Charges the customer, in cents.
APART void fill_order(const struct order* o) {
  if (o->qty == 0) return;
  const long charge = o->qty * o->price;
  post_to_ledger(o, charge);  // the demo probes this line
}

// Returns the status of the reply.
APART int handle(const struct request* request) {
  WEFT_TRACE(http, request, request->path, request->order.id);
  take_token();
  if (checksum((uint64_t)request->order.id) % 64 == 0) return 403;
  fill_order(&request->order);
  return 200;
}

static void* work(void* unused) {
  prctl(PR_SET_NAME, "worker");
  for (long id = ++last_id; id <= most_requests; id = ++last_id) {
    struct request* request = receive(id);
    handle(request);
    free(request);
  }
  return unused;
}

int main(int argc, char** argv) {
  if (argc > 1) most_requests = atol(argv[1]);
  // Where Yama is on, only a parent may attach without this.
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  pthread_t workers[kWorkers];
  for (int index = 0; index < kWorkers; index++) {
    if (pthread_create(&workers[index], NULL, work, NULL) != 0) return 1;
  }
  while (shortfall == 0 && last_id <= most_requests) usleep(10000);
  if (shortfall != 0) printf("audit: the books are short by $%ld\n", shortfall / 100);
  fflush(stdout);
  for (int index = 0; index < kWorkers; index++) pthread_join(workers[index], NULL);
  return 0;
}
