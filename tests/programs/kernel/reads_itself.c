// Uses <weft/kernel.h>, as C and as C++. For each line of input it does what the line says, and reports.
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <weft/kernel.h>

#include "testing.h"

// Reads all the time, whenever weft comes or goes.
static void* keep_reading(void* unused) {
  struct weft_kernel_counters counters;
  struct weft_kernel_event events[WEFT_KERNEL_RECENT_EVENTS];
  for (;;) {
    if (weft_kernel_read_counters(&counters) != WEFT_KERNEL_OK) REQUIRE(counters.switches == 0);
    KEEP(weft_kernel_recent_events(events, WEFT_KERNEL_RECENT_EVENTS));
  }
  return unused;
}

static void* measure(void* unused) {
  const struct timespec length = {0, 20000000};
  struct weft_kernel_counters earlier, later;
  struct weft_kernel_event events[WEFT_KERNEL_RECENT_EVENTS];
  weft_kernel_read_counters(&earlier);
  syscall(SYS_nanosleep, &length, NULL);
  syscall(SYS_getppid);
  const int status = weft_kernel_read_counters(&later);
  const size_t count = weft_kernel_recent_events(events, WEFT_KERNEL_RECENT_EVENTS);
  printf(
      "{\"status\": %d, \"attached\": %d, \"syscalls\": %lu, \"switches\": %lu, \"off_cpu\": %lu, "
      "\"events\": [",
      status, weft_kernel_attached(), later.syscalls - earlier.syscalls, later.switches - earlier.switches,
      later.off_cpu_ns - earlier.off_cpu_ns);
  for (size_t index = 0; index < count; index++) {
    printf("%s[%u, %ld]", index != 0 ? ", " : "", events[index].kind, events[index].value);
  }
  say("]}");
  return unused;
}

static void try_to_write(void) {
  const int refusal = mprotect(weft_kernel_window_1_.threads, 4096, PROT_READ | PROT_WRITE);
  say(refusal != 0 ? "refused" : "allowed");
}

static void measure_in_child(void) {
  if (fork() == 0) {
    measure(NULL);
    _exit(0);
  }
  wait(NULL);
}

int main(void) {
  char line[32];
  pthread_t thread;
  say("ready");
  while (fgets(line, sizeof line, stdin) != NULL) {
    if (strcmp(line, "measure\n") == 0) measure(NULL);
    if (strcmp(line, "write\n") == 0) try_to_write();
    if (strcmp(line, "child\n") == 0) measure_in_child();
    if (strcmp(line, "hammer\n") == 0) REQUIRE(pthread_create(&thread, NULL, keep_reading, NULL) == 0);
    if (strcmp(line, "thread\n") == 0) {
      REQUIRE(pthread_create(&thread, NULL, measure, NULL) == 0);
      pthread_join(thread, NULL);
    }
  }
  return 0;
}
