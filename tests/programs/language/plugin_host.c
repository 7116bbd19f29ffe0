// plugin_host {LIBRARY CALLS}...: loads each library where the one before it was, calls it, and unloads it.
// With WAITS set, it waits for a line once the first is loaded.
#include <dlfcn.h>
#include <pthread.h>

#include "testing.h"

PROBED void work(pthread_mutex_t* lock) {
  pthread_mutex_lock(lock);
  pthread_mutex_unlock(lock);
  KEEP(0);
}

int main(int argc, char** argv) {
  void* first_place = NULL;
  for (int index = 1; index + 1 < argc; index += 2) {
    void* library = dlopen(argv[index], RTLD_NOW);
    REQUIRE(library != NULL);
    void* place = dlsym(library, "run");
    if (first_place == NULL) first_place = place;
    tally("moved", place != first_place);
    if (index == 1 && getenv("WAITS") != NULL) {
      say("ready");
      await_line();
    }
    for (long left = strtol(argv[index + 1], NULL, 10); left > 0; left--)
      ((void (*)(void (*)(pthread_mutex_t*)))place)(work);
    dlclose(library);
  }
  return 0;
}
