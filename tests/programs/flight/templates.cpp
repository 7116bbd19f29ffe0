#include "templates.h"

#include <cstdio>

int main() {
  place(1);
  try {
    from_other_file(2);
  } catch (const std::runtime_error&) {
    std::printf("%d %g %d\n", twice(4), twice(0.25), from_other_file(3));
  }
}
