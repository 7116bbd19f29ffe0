// Variables that move between registers, are split up, or live on only as a value at entry.
#include "testing.h"

struct span {
  long low, high;
};

struct point {
  double x;
  int label;
};

static volatile long sink;

PROBED long opaque(long number) {
  __asm__ volatile("mov $-1, %%rdi; mov $-1, %%rsi; pcmpeqd %%xmm0, %%xmm0" : : : "rdi", "rsi", "xmm0");
  return number;
}

PROBED long moves(long number) {
  long value = number * 2;
  sink = value;  // line: in a scratch register
  value += opaque(number);
  sink = opaque(1);
  sink = value;  // line: in a saved register
  return 0;
}

PROBED long views(long number) {
  long step = number;
  step += 1;  // line: first view
  step += 1;  // line: second view
  step += 1;  // line: third view
  return step;
}

PROBED long pieces(struct span span, struct point point) {
  return span.high - span.low + point.label + (long)point.x;
}

PROBED long entry_value(long number) {
  sink = opaque(number);
  sink = opaque(0);
  sink = 1;  // line: register is reused
  return 0;
}

PROBED double floats(double wide, float narrow) {
  double product = wide * narrow;
  __asm__ volatile("" : "+x"(product));
  sink = 2;  // line: in a vector register
  return product;
}

PROBED long short_lived(long number) {
  long gone = opaque(number);
  sink = gone;  // line: still there
  opaque(0);
  opaque(0);
  sink = 3;  // line: gone
  return 0;
}

int main(void) {
  for (long number = 1; number <= 10; number++) {
    long total = moves(number) + views(number) + entry_value(number) + short_lived(number);
    total += pieces((struct span){number, number * 10}, (struct point){(double)number / 2, (int)-number});
    printf("%ld %f\n", total, floats((double)number, 0.25F));
  }
  return 0;
}
