// libraries FILE...: loads them, prints a line, and calls getppid at the end of its input.
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char** argv) {
  for (int next = 1; next < argc; next++) {
    if (dlopen(argv[next], RTLD_LAZY) == NULL) return 1;
  }
  puts("loaded");
  fflush(stdout);
  while (getchar() != EOF) continue;
  return getppid() > 0 ? 0 : 1;
}
