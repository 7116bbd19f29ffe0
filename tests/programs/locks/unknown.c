// unknown VARIANT: a thread waits three times for a lock that is no pthread mutex.
#include <semaphore.h>

#include "locks/schedule.h"

// Musl has no headers of the kernel.
enum { FUTEX_WAIT_PRIVATE = 128, FUTEX_WAKE_PRIVATE = 129 };

static struct waiter waiter;
static sem_t semaphore;
static int word;

static void await_semaphore(void) { REQUIRE(sem_wait(&semaphore) == 0); }
static void post(void) { REQUIRE(sem_post(&semaphore) == 0); }

static void await_by_function(void) { REQUIRE(syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, NULL) == 0); }

PROBED static void await_by_instruction(void) {
  long result = SYS_futex;
  register void* timeout __asm__("r10") = NULL;
  __asm__ volatile("syscall"
                   : "+a"(result)
                   : "D"(&word), "S"(FUTEX_WAIT_PRIVATE), "d"(0), "r"(timeout)
                   : "rcx", "r11", "memory");
  REQUIRE(result == 0);
}

static void wake(void) { REQUIRE(syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1) == 1); }

static void contend(void (*await)(void), void (*release)(void)) {
  for (int round = 0; round < 3; round++) {
    start_blocked(&waiter, await);
    release();
    join(&waiter);
  }
}

static void on_semaphore(void) { contend(await_semaphore, post); }
static void by_function(void) { contend(await_by_function, wake); }
static void by_instruction(void) { contend(await_by_instruction, wake); }

static void never_waits(void) {
  post();
  await_semaphore();
  REQUIRE(syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1) == 0);
}

int main(int count, char** words) {
  const struct variant variants[] = {VARIANT(on_semaphore), VARIANT(by_function), VARIANT(by_instruction),
                                     VARIANT(never_waits)};
  REQUIRE(count == 2 && sem_init(&semaphore, 0, 0) == 0);
  return RUN_VARIANT(words, variants);
}
