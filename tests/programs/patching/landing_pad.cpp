#include "testing.h"

extern "C" long catch_all(long number);
extern "C" long catch_after_return(long number);

extern "C" PROBED long may_throw(long number) {
  if (number % 4 == 0) throw number;
  return number;
}

int main() {
  for (long number = 1; number <= 100; number++) {
    printf("%ld %ld\n", catch_all(number), catch_after_return(number));
  }
}
