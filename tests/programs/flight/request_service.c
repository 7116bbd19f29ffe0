// A service in which one request in 100,000 is slow.
// Usage: request_service [REQUESTS]
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <weft/trace.h>

enum { kRequestsPerRefill = 100000, kRoundsOfWork = 2000 };

static long tokens = kRequestsPerRefill;

// Stands for a round trip to another server.
static void refill_tokens(void) {
  WEFT_SPAN(quota, refill);
  const struct timespec round_trip = {.tv_nsec = 20000000};
  nanosleep(&round_trip, NULL);
  tokens = kRequestsPerRefill;
  WEFT_PRINTF(quota, granted, "got %ld tokens", tokens);
}

static unsigned long checksum(unsigned long seed) {
  for (int round = 0; round < kRoundsOfWork; round++) seed = seed * 6364136223846793005UL + (seed >> 33);
  return seed;
}

__attribute__((noinline)) unsigned long handle(long id) {
  WEFT_TRACE(http, request, id, tokens);
  if (--tokens == 0) refill_tokens();
  return checksum((unsigned long)id);
}

int main(int argc, char** argv) {
  const long requests = argc > 1 ? atol(argv[1]) : -1;
  unsigned long total = 0;
  for (long id = 1; id <= requests || requests < 0; id++) total += handle(id);
  printf("%ld requests, checksum %lx\n", requests, total);
  return 0;
}
