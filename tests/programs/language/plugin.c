// Built once for each NAME and FIRST_VALUE. The builds are laid out alike.
#include <pthread.h>

#include "testing.h"

#ifndef FIRST_VALUE
#define FIRST_VALUE 0
#endif

#ifndef FRAME_SIZE
#define FRAME_SIZE 16
#endif

#define JOIN(name, suffix) name##suffix
#define LOCK_OF(name) JOIN(name, _lock)

pthread_mutex_t LOCK_OF(NAME) = PTHREAD_MUTEX_INITIALIZER;

__thread long seen = FIRST_VALUE;
__thread struct {
  long calls;
  int marks[2];
} zeroed;

PROBED void bump(void) {
  seen++;
  zeroed.calls++;
  zeroed.marks[1] = 9;
}

PROBED void NAME(void (*callback)(pthread_mutex_t*)) {
  pthread_mutex_lock(&LOCK_OF(NAME));
  pthread_mutex_unlock(&LOCK_OF(NAME));
  callback(&LOCK_OF(NAME));
  bump();
  KEEP(0);
}

void run(void (*callback)(pthread_mutex_t*)) {
  char frame[FRAME_SIZE];
  NAME(callback);
  KEEP(frame);
}
