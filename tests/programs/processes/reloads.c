// reloads ROUNDS LIBRARY...: in each round, loads each library in turn, runs it and unloads it. After the
// tenth round and after the last, it tallies the KiB of its address space and of its private memory.
#include <dlfcn.h>

#include "testing.h"

static void tally_memory(const char* size_name, const char* private_name) {
  FILE* status = fopen("/proc/self/status", "r");
  REQUIRE(status != NULL);
  char line[256];
  while (fgets(line, sizeof line, status) != NULL) {
    if (strncmp(line, "VmSize:", 7) == 0) tally(size_name, strtol(line + 7, NULL, 10));
    if (strncmp(line, "RssAnon:", 8) == 0) tally(private_name, strtol(line + 8, NULL, 10));
  }
  fclose(status);
}

static long run_once(const char* path, long number) {
  void* library = dlopen(path, RTLD_NOW);
  REQUIRE(library != NULL);
  long (*run)(long) = (long (*)(long))dlsym(library, "reloaded_run");
  // It leaves by a tail call of dlclose.
  int (*unload)(void*) = (int (*)(void*))dlsym(library, "reloaded_unload");
  REQUIRE(run != NULL && unload != NULL);
  const long result = run(number);
  REQUIRE(unload(library) == 0);
  return result;
}

int main(int argc, char** argv) {
  const long rounds = strtol(argv[1], NULL, 10);
  long sum = 0;
  for (long round = 1; round <= rounds; round++) {
    for (int index = 2; index < argc; index++) sum += run_once(argv[index], round);
    if (round == 10) tally_memory("early_size", "early_private");
  }
  tally_memory("late_size", "late_private");
  printf("%ld\n", sum);
  return 0;
}
