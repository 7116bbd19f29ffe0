// Statements whose code comes back to their line, or is shared with another's.
#include <cstdio>

#define KEPT __attribute__((noinline))

volatile int sink;
volatile int depth = 10;

KEPT void use(int number) { sink = number > 0 && sink != 1 ? number : 3; }

KEPT void over_range(int last) {
  const int numbers[] = {1, 2, 3, 4, last};
  for (const int number : numbers) {  // line: range
    use(number);                      // line: in range
  }
}

KEPT void by_label() {
  int turn = 0;
again:
  use(turn);  // line: after label
  if (++turn < 100) goto again;
}

static int fibonacci(int number) {
  if (number < 2) {  // line: recursive
    return number;   // line: end of recursion
  }
  return fibonacci(number - 1) + fibonacci(number - 2);
}

KEPT int equal_failures(int number) {
  if (number % 10 == 1) {
    use(-1);  // line: first failure
    return -1;
  }
  use(number);
  if (number % 10 == 2) {
    use(-1);
    return -1;
  }
  return sink;
}

int main() {
  over_range(depth);
  by_label();
  for (int number = 0; number < 100; number++) sink = equal_failures(number);
  std::printf("%d\n", fibonacci(depth));
}
