#include "testing.h"

extern "C" {

bool throwing = false;

PROBED long library_finish(long number) {
  if (throwing && number % 5 == 0) throw number;
  return number * 2;
}
}
