// through_libc VARIANT: reaches `leaf` through the C library's own frames.
#include <pthread.h>

#include "profile/spin.h"

PROBED void leaf(void) { spin(100); }

PROBED void handler(int number, siginfo_t* info, void* context) {
  leaf();
  KEEP(number);
  KEEP(info);
  KEEP(context);
}

PROBED void in_handler(void) {
  handle(SIGUSR1, handler, 0);
  REQUIRE(raise(SIGUSR1) == 0);
}

PROBED int compare(const void* left, const void* right) {
  static int calls;
  if (calls++ == 0) leaf();
  return *(const int*)left - *(const int*)right;
}

PROBED void in_sort(void) {
  int numbers[] = {5, 3, 4, 1, 2};
  qsort(numbers, 5, sizeof numbers[0], compare);
  REQUIRE(numbers[0] == 1);
}

PROBED void* worker(void* unused) {
  leaf();
  return unused;
}

PROBED void in_thread(void) {
  pthread_t thread;
  REQUIRE(pthread_create(&thread, NULL, worker, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

// The kernel copies a stack only up to its first page that was never used.
PROBED void touch_stack(void) {
  char room[1 << 15];
  memset(room, 1, sizeof room);
  KEEP(room);
}

// The library's large frames and jump tables.
PROBED void in_formatting(void) {
  char text[200];
  touch_stack();
  FOR_CPU_TIME(200) {
    for (int step = 0; step < 100; step++) {
      REQUIRE(snprintf(text, sizeof text, "%d %s %8.3f %#x", step, "word", step / 7.0, (unsigned)step) > 0);
      KEEP(strtol(text, NULL, 10));
    }
  }
}

int main(int count, char** words) {
  const struct variant variants[] = {VARIANT(in_handler), VARIANT(in_sort), VARIANT(in_thread),
                                     VARIANT(in_formatting)};
  REQUIRE(count == 2);
  return RUN_VARIANT(words, variants);
}
