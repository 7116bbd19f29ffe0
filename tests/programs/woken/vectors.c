// Spins with a pattern in each kind of extended register that the processor has, and says which kept it.
// SIGUSR1 ends the spin. `clobber` spoils them all, and so does the resolver of `chosen` while it spins.
#include <cpuid.h>

#include "testing.h"

struct registers {
  unsigned char avx[32], upper_half[64], high_register[64];
  unsigned short mask, unused;
  unsigned keys;
};

static volatile int is_over;
static int has_avx, has_avx512, has_keys;

static void set_keys(unsigned keys) { __asm__ volatile("wrpkru" : : "a"(keys), "c"(0), "d"(0)); }

PROBED long clobber(void) {
  if (has_avx) __asm__ volatile("vzeroall");
  if (has_avx512) __asm__ volatile("vpxord %zmm31, %zmm31, %zmm31\n kxorw %k1, %k1, %k1");
  if (has_keys) set_keys(0);
  return 7;
}

PROBED long copy(void) { return 1; }
static long (*resolve(void))(void) { return clobber() == 7 ? copy : NULL; }
long chosen(void) __attribute__((ifunc("resolve")));

static void end_spin(int number, siginfo_t* info, void* context) { is_over = 1; }

int main(void) {
  unsigned leaf[4] = {0};
  __get_cpuid_count(7, 0, &leaf[0], &leaf[1], &leaf[2], &leaf[3]);
  has_keys = (leaf[2] & bit_OSPKE) != 0;
  has_avx = __builtin_cpu_supports("avx");
  has_avx512 = __builtin_cpu_supports("avx512f");
  handle(SIGUSR1, end_spin, 0);
  struct registers before, after;
  memset(&before, 0x50, sizeof before);
  after = before;

  if (has_avx512) {
    __asm__ volatile("vmovdqu64 %0, %%zmm14\n vmovdqu64 %1, %%zmm31\n kmovw %2, %%k1"
                     :
                     : "m"(before.upper_half), "m"(before.high_register), "m"(before.mask));
  }
  if (has_avx) __asm__ volatile("vmovdqu %0, %%ymm15" : : "m"(before.avx));
  if (has_keys) set_keys(before.keys);
  REQUIRE(write(STDOUT_FILENO, "ready\n", 6) == 6);
  while (!is_over) {
  }
  if (has_keys) __asm__ volatile("rdpkru" : "=a"(after.keys) : "c"(0) : "rdx");
  if (has_avx) __asm__ volatile("vmovdqu %%ymm15, %0" : "=m"(after.avx));
  if (has_avx512) {
    __asm__ volatile("vmovdqu64 %%zmm14, %0\n vmovdqu64 %%zmm31, %1\n kmovw %%k1, %2"
                     : "=m"(after.upper_half), "=m"(after.high_register), "=m"(after.mask));
  }
  say(memcmp(&before, &after, sizeof before) == 0 ? "kept" : "changed");
  return chosen() != 1;
}
