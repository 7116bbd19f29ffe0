// Passes good and bad pointers to `use`.
#include <pthread.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "testing.h"

enum { kCalls = 20000, kPage = 4096 };

struct item {
  long value;
  char name[8];
  long padding[6];
};

static struct item good = {7, "good", {0}};
static struct item* const kNowhere = (struct item*)0x10000000;  // NOLINT(performance-no-int-to-ptr)

PROBED void use(const struct item* item, const char* name) {
  KEEP(item);
  KEEP(name);
}

static void pass(const struct item* item) { use(item, (const char*)item + sizeof(long)); }

static void* pass_wild(void* unused) {
  for (int call = 0; call < kCalls; call++) pass(kNowhere);
  return unused;
}

static void always(void) { pass_wild(NULL); }

static void always_in_threads(void) {
  pthread_t threads[3];
  for (int index = 0; index < 3; index++)
    REQUIRE(pthread_create(&threads[index], NULL, pass_wild, NULL) == 0);
  pass_wild(NULL);
  for (int index = 0; index < 3; index++) pthread_join(threads[index], NULL);
}

// The child's page is good at the address that its parent faults at.
static void good_in_child(void) {
  pass_wild(NULL);
  const pid_t child = fork();
  if (child == 0) {
    REQUIRE(mmap(kNowhere, kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) ==
            kNowhere);
    *kNowhere = good;
    pass_wild(NULL);
    _exit(0);
  }
  REQUIRE(waitpid(child, NULL, 0) == child);
}

static void every_other(void) {
  for (int call = 0; call < 400; call++) pass(call % 2 ? &good : kNowhere);
}

// Long runs of garbage from all over the lower half of the address space, which has nothing in it.
static void in_long_runs(void) {
  uint64_t state = 1;
  for (int call = 1; call <= kCalls; call++) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    const uintptr_t garbage = (state >> 18) | kPage;
    pass(call % 100 == 0 ? &good : (struct item*)garbage);  // NOLINT(performance-no-int-to-ptr)
  }
}

// The pointer stays the same, and turns good. It is used until the test has seen that.
static void turning_good(void) {
  struct item* item = mmap(NULL, kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  *item = good;
  say("ready");
  await_line();
  REQUIRE(mprotect(item, kPage, PROT_NONE) == 0);
  for (int call = 0; call < kCalls; call++) pass(item);
  REQUIRE(mprotect(item, kPage, PROT_READ) == 0);
  for (;;) {
    pass(item);
    usleep(1000);
  }
}

int main(int argc, char** argv) {
  static const struct variant variants[] = {VARIANT(always),        VARIANT(always_in_threads),
                                            VARIANT(good_in_child), VARIANT(every_other),
                                            VARIANT(in_long_runs),  VARIANT(turning_good)};
  (void)argc;
  return RUN_VARIANT(argv, variants);
}
