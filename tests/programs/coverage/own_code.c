// own_code VARIANT: calls `work` 1,000 times, does something to that function's page, and calls it 1,000
// times more. In between it says "changed", and waits for a line if there is one.
#include <fcntl.h>
#include <sys/mman.h>

#include "testing.h"

enum { kPage = 4096 };

extern char __executable_start[], etext[];  // NOLINT(bugprone-reserved-identifier): the linker's names

// It has its page to itself.
__asm__(
    ".section .hot, \"ax\"; .balign 4096; .globl work; .type work, @function\n"
    "work: .cfi_startproc; lea 1(%rdi,%rdi,2), %rax; ret; .cfi_endproc; .size work, . - work\n"
    ".balign 4096; .text");
long work(long number);

PROBED void elsewhere(void) { KEEP(0); }

static void untouched(void) {}

static void given_back(void) { REQUIRE(madvise((void*)work, kPage, MADV_DONTNEED) == 0); }

static void mapped_again(void) {
  const int file = open("/proc/self/exe", O_RDONLY);
  const off_t offset = (char*)work - __executable_start;
  REQUIRE(mmap((void*)work, kPage, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, file, offset) !=
          MAP_FAILED);
}

static void overwritten(void) {
  const unsigned char return_zero[] = {0x31, 0xc0, 0xc3};
  REQUIRE(mprotect((void*)work, kPage, PROT_READ | PROT_WRITE | PROT_EXEC) == 0);
  memcpy((void*)work, return_zero, sizeof return_zero);
}

// All of its code, as servers do to get huge pages.
static void moved(void) {
  char* const begin = __executable_start + kPage;
  const size_t size = (size_t)(etext - begin + kPage - 1) / kPage * kPage;
  char* copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(copy, begin, size);
  REQUIRE(mprotect(copy, size, PROT_READ | PROT_EXEC) == 0);
  REQUIRE(mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, begin) == begin);
}

static void work_often(void) {
  for (long number = 0; number < 1000; number++) KEEP(work(number));
  elsewhere();
}

int main(int argc, char** argv) {
  const struct variant variants[] = {VARIANT(untouched), VARIANT(given_back), VARIANT(mapped_again),
                                     VARIANT(overwritten), VARIANT(moved)};
  work_often();
  RUN_VARIANT(argv, variants);
  say("changed");
  await_line();
  work_often();
  return 0;
}
