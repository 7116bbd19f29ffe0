// Sites of <weft/trace.h> of each form and type. It is built as C and as C++.
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>

#define WEFT_CATEGORY_shop 0
#define WEFT_CATEGORY_warehouse 9
#include <weft/trace.h>

enum colour { kRed = 1, kBlue = 7 };

struct order {
  long id;
  unsigned small : 3;
  char symbol[8];
};

static int evaluations;

static int evaluate(int number) {
  evaluations++;
  return number;
}

static int add(int left, int right) { return left + right; }

static void trace_values(const struct order* order, int minus) {
  const unsigned long large = 18446744073709551615UL;
  const signed char tiny = -3;
  const float tenth = 0.1F;
  const char letter = 'x';
  const bool yes = true;
  const char* nothing = NULL;
  WEFT_TRACE(shop, bare);  // line: bare
  WEFT_TRACE(shop, numbers, minus, large, tiny, tenth, -2.5, 4000000000U);
  WEFT_TRACE(shop, others, order->symbol, (const void*)0x1234, letter, yes, kBlue, order->small);
  WEFT_TRACE(shop, odd, add(minus, 1), "a, (b", nothing, minus, minus, order);
  WEFT_TRACE(shop, counted, evaluate(5));
}

static void trace_messages(const struct order* order) {
  const uint64_t big = 1ULL << 40;
  char* const fixed = (char*)0x10;
  WEFT_PRINTF(shop, plain, "100%% {plain} \"text\"\n");
  // clang-format off
  WEFT_PRINTF(shop, sale, "order %ld of %s: %8.3f, %" PRIx64, order->id, order->symbol, 1.5, big);  // line: sale
  // clang-format on
  WEFT_PRINTF(shop, widths, "[%-5d] [%*d] [%.*s] %p", -42, 4, 7, 2, order->symbol, fixed);
  WEFT_PRINTF(shop, kinds, "%hhu %c %#o %+.2e %05u %g", (unsigned char)200, 'y', 8U, 12345.678, 42U, 0.5);
}

static int descend(int depth) {
  WEFT_SPAN(warehouse, level, depth);  // line: level
  if (depth == 3) return depth;
  WEFT_TRACE(warehouse, between, depth);
  return descend(depth + 1) + 1;
}

int main(void) {
  const struct order order = {77, 5, "ACME"};
  trace_values(&order, -9);
  trace_messages(&order);
  {
    WEFT_SPAN(warehouse, visit);
    printf("%d\n", descend(1));
  }
  fprintf(stderr, "tally evaluations %d\n", evaluations);
  return 0;
}
