// Reaches `leaf` through frames of each kind, none of which needs a frame pointer.
#include <alloca.h>
#include <pthread.h>

#include "testing.h"

PROBED void leaf(long route) { KEEP(route); }

PROBED void plain(long route) {
  volatile long padding[40];
  padding[0] = route;
  leaf(padding[0]);
  KEEP(route);  // line: after the call
}

PROBED void with_alloca(long route) {
  KEEP(alloca(route * 100));
  plain(route);
  KEEP(route);
}

PROBED void realigned(long route) {
  _Alignas(64) char aligned[64];
  KEEP(aligned);
  KEEP(alloca(route));
  with_alloca(route);
  KEEP(aligned);
}

__attribute__((always_inline)) static inline void inlined(long route) {
  leaf(route);
  KEEP(route);
}

PROBED void holds_inlined(long route) { inlined(route); }

PROBED int compare(const void* left, const void* right) {
  leaf(4);
  return 0;
}

PROBED void on_signal(int signal_number, siginfo_t* info, void* context) {
  leaf(5);
  KEEP(0);
}

PROBED void* thread_main(void* unused) {
  plain(6);
  return NULL;
}

int main(void) {
  long numbers[2] = {0};
  pthread_t thread;
  plain(1);
  realigned(2);
  holds_inlined(3);
  qsort(numbers, 2, sizeof numbers[0], compare);
  handle(SIGUSR1, on_signal, 0);
  raise(SIGUSR1);
  REQUIRE(pthread_create(&thread, NULL, thread_main, NULL) == 0);
  pthread_join(thread, NULL);
  return 0;
}
