// For each line of input, fires its static probes with 1 to 10, and reports how often the semaphore was up.
#define _SDT_HAS_SEMAPHORES 1

#include <sys/sdt.h>
#include <sys/wait.h>

#include "testing.h"

#define SEMAPHORE(name) __attribute__((section(".probes"))) volatile unsigned short name##_semaphore

SEMAPHORE(shop_sale);
SEMAPHORE(shop_guarded);
SEMAPHORE(shop_kinds);
SEMAPHORE(shop_bare);
SEMAPHORE(shop_padded);
SEMAPHORE(shop_first);
SEMAPHORE(shop_second);
SEMAPHORE(depot_sale);

long stock = 500;

__attribute__((always_inline)) static inline void sell(long amount) { STAP_PROBE1(shop, sale, amount); }

PROBED void many_sites(long number) {
  sell(number);
  sell(number + 100);
  if (number % 2 == 0) sell(number + 200);
  STAP_PROBE1(depot, sale, number);
}

PROBED void argument_kinds(long number, const long* array) {
  signed char small = (signed char)-number;
  unsigned short medium = (unsigned short)(65535 - number);
  const char* text = "text";
  STAP_PROBE7(shop, kinds, small, medium, (int)-number, -42, stock, array[number % 2], text);
}

PROBED void bare(void) { STAP_PROBE(shop, bare); }

PROBED void padded(void) {
  STAP_PROBE(shop, padded);
  __asm__ volatile(".byte 0x0f, 0x1f, 0x44, 0x00, 0x00");
}

PROBED void adjacent(void) {
  STAP_PROBE(shop, first);
  STAP_PROBE(shop, second);
}

static int fire_all(void) {
  const long array[] = {70, 71};
  int enabled = 0;
  for (long number = 1; number <= 10; number++) {
    many_sites(number);
    argument_kinds(number, array);
    bare();
    padded();
    adjacent();
    if (shop_guarded_semaphore != 0) {
      enabled++;
      STAP_PROBE1(shop, guarded, number);
    }
  }
  return enabled;
}

// With an argument, a child fires them.
int main(int argc, char** argv) {
  say("ready");
  if (argc > 1 && fork() != 0) return wait(NULL) < 0;
  while (await_line()) {
    tally("enabled", fire_all());
    say("fired");
  }
  return 0;
}
