#include <pthread.h>

static pthread_mutex_t guard = PTHREAD_MUTEX_INITIALIZER;

int main(void) {
  for (int round = 0; round < 100; round++) {
    pthread_mutex_lock(&guard);
    pthread_mutex_unlock(&guard);
  }
  return 0;
}
