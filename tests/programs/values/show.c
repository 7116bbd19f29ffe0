// Prints the values that test_against_printout.py has a program hand over. It is compiled apart, so the
// optimiser knows nothing of it.
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_PLACES = 4096, PRINTS_OF_A_PLACE = 6, MOST_CALLS = 100000 };

// The probes' conditions read it too.
char weft_is_done[MOST_PLACES];

// `kinds` has a letter for each value: d for a double, l for a long long, u for an unsigned one.
void weft_show(int place, const char* kinds, ...) {
  static int calls;
  static int prints[MOST_PLACES];
  // A generated program may run for ever.
  if (++calls == MOST_CALLS) exit(0);
  if (weft_is_done[place]) return;
  weft_is_done[place] = (char)(++prints[place] == PRINTS_OF_A_PLACE);
  va_list values;
  va_start(values, kinds);
  printf("\nshown %d", place);
  for (const char* kind = kinds; *kind != '\0'; kind++) {
    if (*kind == 'd') printf(" %a", va_arg(values, double));
    if (*kind == 'l') printf(" %lld", va_arg(values, long long));
    if (*kind == 'u') printf(" %llu", va_arg(values, unsigned long long));
  }
  va_end(values);
  putchar('\n');
}
