// Lines that an optimiser copies, merges or drops. Each mark says how often its line runs.
#include <stdio.h>

#define KEPT __attribute__((noinline))

int left[1003];
int right[1003];
volatile int sink;
volatile int many = 1003;

KEPT void use(int number) { sink = number; }

static inline void use_twice(int number) {  // line: inlined
  use(number);
  use(-number);
}

KEPT void vectorised(int count) {
  for (int index = 0; index < count; index++) {
    left[index] += right[index] * 3;  // line: vectorised
  }
}

KEPT void unrolled_whole(void) {
  for (int index = 0; index < 4; index++) {  // line: head
    sink = index * 7;                        // line: unrolled whole
  }
#pragma GCC unroll 3
  for (int index = 0; index < 3; index++) {
    use_twice(index);
  }
}

KEPT void unrolled_in_part(int count) {
#pragma GCC unroll 4
  for (int index = 0; index < count; index++) {
    use(index);  // line: unrolled in part
  }
}

KEPT void threaded(int number) {
  int is_odd = 0;
  if (number & 1) {
    use(1);
    is_odd = 1;
  }
  use(number);  // line: threaded
  if (is_odd) {
    use(2);
  } else {
    sink = 9;
  }
}

KEPT void unswitched(int count, int choice) {
  for (int index = 0; index < count; index++) {
    use(index);  // line: unswitched
    if (choice) {
      use(1);
    } else {
      sink = 2;
    }
  }
}

KEPT long worked_out(int count) {
  long sum = 0;
  for (int index = 0; index < count; index++) {
    sum += 3;  // line: worked out
  }
  return sum;  // line: after loop
}

KEPT int joined(int number) {
  if (__builtin_expect(number % 10 != 0, 1)) {
    sink = number;
    number = sink + 7;
    sink = 1;
    number *= 1;  // line: before label
  }
  for (int turn = 0; turn < sink % 3; turn++) use(number);
  return number;
}

KEPT int slipped(int number) {
  if (number % 10 == 0) {
    use(number);
    number = sink;
    (void)number;  // line: slipped
  }
  for (int turn = 0; turn < sink % 3; turn++) use(number);
  return number;
}

#define USE_ALL(number) \
  do {                  \
    use(number);        \
    use((number) + 1);  \
    use((number) + 2);  \
  } while (0)

KEPT void waiting(int count) {
  while (count > 0) {  // line: while
    USE_ALL(count);    // line: macro
    count -= 100;
  }
}

int main(void) {
  vectorised(many);
  for (int index = 0; index < 100; index++) {
    unrolled_whole();
    threaded(index);
    sink = joined(index) + slipped(index);
  }
  unswitched(many, 0);
  unswitched(many, sink);
  unrolled_in_part(many);
  waiting(many);
  printf("%ld\n", worked_out(many));
}
