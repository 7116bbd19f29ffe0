#include "testing.h"

int main(void) {
  printf("%d\n", geteuid());
  return 0;
}
