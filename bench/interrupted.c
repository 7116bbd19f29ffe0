// interrupted WORK READINGS THREADS RESULT_FILE: reads the clock in a loop, and gives the nanoseconds of each
// millisecond that went to interruptions. A timed loop would hide these in its noise.
#include <stdio.h>
#include <stdlib.h>
#include <x86intrin.h>

// In ticks. A longer gap is another process's turn on the CPU.
enum { kShortestGap = 1000, kLongestGap = 400000 };
enum { kStretches = 25 };

__attribute__((noinline)) double share_lost(long readings) {
  unsigned long long lost = 0;
  unsigned long long all = 0;
  for (unsigned long long before = __rdtsc(); readings > 0; readings--) {
    const unsigned long long gap = __rdtsc() - before;
    before += gap;
    all += gap < kLongestGap ? gap : 0;
    lost += gap > kShortestGap && gap < kLongestGap ? gap : 0;
  }
  return (double)lost / (double)all;
}

static int compare(const void* left, const void* right) {
  return (*(const double*)left > *(const double*)right) - (*(const double*)left < *(const double*)right);
}

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  double shares[kStretches];
  for (int stretch = 0; stretch < kStretches; stretch++)
    shares[stretch] = share_lost(atol(argv[2]) / kStretches);
  qsort(shares, kStretches, sizeof *shares, compare);
  FILE* file = fopen(argv[4], "w");
  return file == NULL || fprintf(file, "%.1f\n", 1e6 * shares[kStretches / 2]) < 0 || fclose(file) != 0;
}
