// One function that allocates on two lines.
#include <stdlib.h>

void* volatile kept;

__attribute__((noinline)) static void work(void) {
  kept = malloc(10);  // line: small
  free(kept);
  kept = malloc(1000);  // line: large
  free(kept);
}

int main(void) {
  for (int round = 0; round < 100; round++) work();  // line: the call
  return 0;
}
