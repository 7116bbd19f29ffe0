// Shapes that compilers make at -O2. For call_each.c.
#include <immintrin.h>

#include "testing.h"

static volatile long sink;

// With -fipa-ra, gcc sees which registers this leaves alone, and its caller keeps values in them.
__attribute__((noinline)) static long uses_few_registers(long number) { return number * 3; }

PROBED long keeps_scratch_registers(long number) {
  long first = sink + number, second = sink * number, third = sink - number;
  long fourth = sink ^ number, fifth = sink | number, sixth = sink + 2 * number;
  long result = uses_few_registers(number);
  return ((((result * first + second) * third + fourth) * fifth) + sixth) * number;
}

__attribute__((target("avx"))) PROBED __m256 vector_leaf(__m256 left, __m256 right) {
  volatile float below_stack_pointer[8];
  for (int lane = 0; lane < 8; lane++) below_stack_pointer[lane] = left[lane];
  sink = 0;  // line: locals are stored
  return _mm256_mul_ps(left, right) + _mm256_set1_ps(below_stack_pointer[0] + below_stack_pointer[7]);
}

__attribute__((target("avx"))) PROBED long passes_vectors(long number) {
  __m256 result = vector_leaf(_mm256_set1_ps((float)number), _mm256_set_ps(1, 2, 3, 4, 5, 6, 7, 8));
  return (long)(result[0] + result[3] * 10 + result[4] * 100 + result[7] * 1000);
}

PROBED long dense_switch(long number) {
  switch (number % 8) {
    case 0:
      return number + sink;
    case 1:
      return number * 3;
    case 2:
      return -number;
    case 3:
      return number << 4;
    case 4:
      return number / 3;
    case 5:
      return number ^ 5;
    case 6:
      return number * number;
    default:
      return 0;
  }
}

PROBED long computed_goto(long number) {
  static void* const steps[] = {&&halve, &&decrement};
  long taken = 0;
  goto* steps[number & 1];
halve:
  number /= 2;
  taken++;
  goto* steps[number & 1];
decrement:
  if (--number == 0) return taken;
  goto* steps[number & 1];
}

__attribute__((cold)) PROBED void rarely(long number) { sink = 0; }

PROBED long has_cold_part(long number) {
  if (number % 10 == 0) {
    rarely(number);
    if (number % 20 == 0) {
      rarely(number);
      return -number;
    }
    number += 1000;
  }
  sink = 0;
  return number + 1;
}
