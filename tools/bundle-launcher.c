// bin/weft in the bundle. It is static, and starts the program with the bundle's own loader and libraries.
// The environment stays as it is, since the commands that weft launches inherit it.
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { CANNOT_RUN = 125, LOADER_ARGUMENTS = 5 };

static char* under(const char* top, const char* name) {
  char* path = NULL;
  if (asprintf(&path, "%s/%s", top, name) < 0) exit(CANNOT_RUN);
  return path;
}

int main(int count, char** arguments) {
  static char own[PATH_MAX];
  if (readlink("/proc/self/exe", own, sizeof own - 1) < 0) {
    perror("weft: needs /proc, and cannot read /proc/self/exe");
    return CANNOT_RUN;
  }
  const char* top = dirname(dirname(own));
  // The loader is called weft, since the process gets its name.
  char* loader = under(top, "lib/loader/weft");
  char** command = calloc(count + LOADER_ARGUMENTS + 1, sizeof *command);
  if (!command) return CANNOT_RUN;
  // The loader would split a path at colons, and it expands this to the program's folder.
  char* const first[LOADER_ARGUMENTS] = {loader, "--inhibit-cache", "--library-path", "$ORIGIN",
                                         under(top, "lib/weft")};
  memcpy(command, first, sizeof first);
  for (int index = 1; index < count; index++) command[LOADER_ARGUMENTS + index - 1] = arguments[index];
  execv(loader, command);
  perror(loader);
  return CANNOT_RUN;
}
