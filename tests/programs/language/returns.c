// Returns a value in each way that the ABI has.
#include <errno.h>
#include <stdbool.h>

#include "testing.h"

struct in_registers {
  long first, second;
};
struct mixed {
  double real;
  int whole;
};
struct two_floats {
  float x, y;
};
struct in_memory {
  long values[3];
};

long balance;

PROBED int gives_int(int number) { return -number; }
PROBED unsigned char gives_byte(int number) { return (unsigned char)number; }
PROBED bool gives_bool(int number) { return number > 0; }
PROBED double gives_double(double number) { return number / 4; }
PROBED float gives_float(float number) { return number / 2; }
PROBED const char* gives_text(void) { return "text"; }
PROBED void gives_nothing(void) { KEEP(0); }
PROBED struct in_registers gives_pair(long number) { return (struct in_registers){number, -number}; }
PROBED struct mixed gives_mixed(int number) { return (struct mixed){number / 2.0, number}; }
PROBED struct two_floats gives_floats(float number) { return (struct two_floats){number, -number}; }
PROBED struct in_memory gives_large(long number) { return (struct in_memory){{number, 2, 3}}; }

PROBED void updates(long* cell, long amount) {
  *cell += amount;
  balance += amount;
}

PROBED long fibonacci(long number) {
  return number < 2 ? number : fibonacci(number - 1) + fibonacci(number - 2);
}

PROBED void sleeps(long milliseconds) {
  if (milliseconds > 0) usleep(milliseconds * 1000);
  KEEP(0);
}

PROBED int fails(int descriptor) {
  int result = close(descriptor);
  KEEP(result);
  return result;
}

PROBED long waits(long number) {
  say("ready");
  return await_line() ? number : -1;
}

int main(int argc, char** argv) {
  long cell = 100;
  for (long number = 1; argc > 1 && waits(number) > 0;) number++;
  printf("%d %d %d %s\n", gives_int(5), gives_byte(0x1ff), gives_bool(1), gives_text());
  printf("%f %f %f\n", gives_double(1), gives_float(3), gives_floats(2).y);
  printf("%ld %d %ld\n", gives_pair(6).second, gives_mixed(7).whole, gives_large(8).values[0]);
  gives_nothing();
  updates(&cell, 1);
  updates(&cell, 2);
  printf("%ld\n", fibonacci(10));
  sleeps(30);
  errno = EDOM;
  return fails(-1) + 1;
}
