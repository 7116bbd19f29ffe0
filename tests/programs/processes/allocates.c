// allocates [leak]: calls `work` 100 times in each of two threads.
#include <pthread.h>

#include "testing.h"

PROBED char* work(long number) { return calloc(1, 1000 + number); }

static void* worker(void* leaks) {
  for (long number = 0; number < 100; number++) {
    char* block = work(number);
    if (leaks == NULL) free(block);
  }
  return NULL;
}

int main(int argc, char** argv) {
  pthread_t thread;
  REQUIRE(pthread_create(&thread, NULL, worker, argv[1]) == 0);
  worker(NULL);
  pthread_join(thread, NULL);
  say("done");
  return 0;
}
