// Arrays whose length is known only at run time, and types that are not what their size suggests.
#include <stdint.h>
#include <stdio.h>

#include "testing.h"

PROBED void keep(const void* pointer) { KEEP(pointer); }

PROBED void fill(int rows, int columns, int table[rows][columns]) {
  int row[columns];
  char word[columns];
  for (int index = 0; index < columns; index++) {
    row[index] = table[rows - 1][index];
    word[index] = (char)('a' + index % 26);
  }
  keep(row);
  keep(word);
  printf("%d %d %d\n", row[0], rows, table[0][columns - 1]);  // line: filled
  keep(row);
  keep(word);
  keep(table);
}

#ifdef __clang__
typedef _BitInt(7) odd_number;
struct header {
  odd_number length;
};
#else
typedef _Decimal64 odd_number;
struct __attribute__((scalar_storage_order("big-endian"))) header {
  int length;
};
#endif

struct mixture {
  int before;
  __float128 wide;
  int after;
};

uint8_t bytes[4] = {1, 0, 2, 3};
int8_t samples[4] = {-1, 0, 2, 0};
struct header header = {5};
struct mixture mixture = {1, 2, 3};
odd_number odd = 3;

PROBED int after_wide(__float128 wide, int whole, double fraction) {
  return (int)wide + whole + (int)fraction;
}

int main(void) {
  int small[2][3] = {{1, 2, 3}, {4, 5, 6}};
  fill(2, 3, small);
  static int large[2][300] = {{0}, {9}};
  fill(2, 300, large);
  printf("%d\n", after_wide(1, 2, 3.5));
}
