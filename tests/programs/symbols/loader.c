// loader STEP...: a path is loaded and its functions are called with 0 to 9. `close` unloads the last
// library, `occupy` then takes the address that it had, and `wait` prints `ready` and waits for a line.
#include <dlfcn.h>
#include <sys/mman.h>

#include "testing.h"

static void* library;
static void* library_address;

PROBED void load(const char* path) {
  Dl_info found;
  library = dlopen(path, RTLD_NOW);
  REQUIRE(library != NULL);
  long (*work)(long) = (long (*)(long))dlsym(library, "plugin_work");
  long (*indirect)(long) = (long (*)(long))dlsym(library, "plugin_indirect");
  REQUIRE(dladdr((void*)work, &found) != 0);
  library_address = found.dli_fbase;
  long total = 0;
  for (long number = 0; number < 10; number++) total += work(number) + indirect(number);
  printf("%ld\n", total);
}

// Fails harmlessly if something else has the address by now.
static void occupy(void) {
  KEEP(mmap(library_address, 8192, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0));
}

int main(int argc, char** argv) {
  for (int index = 1; index < argc; index++) {
    if (strcmp(argv[index], "close") == 0) {
      REQUIRE(dlclose(library) == 0);
    } else if (strcmp(argv[index], "occupy") == 0) {
      occupy();
    } else if (strcmp(argv[index], "wait") == 0) {
      say("ready");
      await_line();
    } else {
      load(argv[index]);
    }
  }
  return 0;
}
