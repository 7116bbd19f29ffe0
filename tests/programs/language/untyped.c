// Globals, for a build without debug information.
#include "testing.h"

double cost = 4.0;
float ratio = 0.5F;
unsigned big = 4000000000U;
char tag[8] = "abc";
char long_tag[24] = "abcdef";
const char* pointer = "text";

PROBED void stop_here(void) { KEEP(0); }

int main(void) {
  stop_here();
  return 0;
}
