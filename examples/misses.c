// Two pairs of functions that do the same sums. One of each pair defeats the branch predictor or the cache:
//   cc -O2 -g misses.c -o misses
//   weft profile --event branch-misses -- ./misses
//   weft profile --event cache-misses -- ./misses
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { kCount = 1 << 25 };

static uint32_t* numbers;

static inline uint64_t sum_by_branch(uint32_t mask) {
  uint64_t sum = 0;
  for (uint32_t index = 0; index < kCount; index++) {
    if ((numbers[index % 0x40000] & mask) == 0) continue;
    __asm__ volatile("");  // or the compiler would do without the branch
    sum += index;
  }
  return sum;
}

static inline uint64_t sum_by_stride(uint32_t stride) {
  uint64_t sum = 0;
  for (uint32_t index = 0; index < kCount; index++) sum += numbers[index * stride % kCount];
  return sum;
}

__attribute__((noinline)) uint64_t steady_branches(void) { return sum_by_branch(UINT32_MAX); }
__attribute__((noinline)) uint64_t random_branches(void) { return sum_by_branch(1); }
__attribute__((noinline)) uint64_t near_loads(void) { return sum_by_stride(1); }
__attribute__((noinline)) uint64_t far_loads(void) { return sum_by_stride(1000003); }

int main(void) {
  numbers = malloc(kCount * sizeof *numbers);
  if (numbers == NULL) return 1;
  uint64_t state = 1;
  for (uint32_t index = 0; index < kCount; index++) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    numbers[index] = (uint32_t)(state >> 32);
  }
  printf("%lu\n", steady_branches() + random_branches() + near_loads() + far_loads());
  free(numbers);
  return 0;
}
