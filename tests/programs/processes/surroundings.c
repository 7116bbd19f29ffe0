// For each line of input, prints what a process can see of itself that a tracer might have changed.
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/personality.h>
#include <sys/wait.h>

#include "testing.h"

PROBED void work(void) { KEEP(0); }

static void print_folder(const char* path, int with_names) {
  DIR* folder = opendir(path);
  printf("%s:", path);
  for (struct dirent* entry; (entry = readdir(folder)) != NULL;)
    printf(" %s", with_names ? entry->d_name : "+");
  puts("");
  closedir(folder);
}

static void print_lines(const char* path, const char* part) {
  char line[256];
  FILE* file = fopen(path, "r");
  while (fgets(line, sizeof line, file) != NULL) {
    if (strstr(line, part) != NULL) fputs(line, stdout);
  }
  fclose(file);
}

static void print_surroundings(void) {
  const char* fields[] = {"Name",   "Umask",  "SigBlk",     "SigIgn",
                          "SigCgt", "SigPnd", "NoNewPrivs", "Cpus_allowed:"};
  for (size_t index = 0; index < sizeof fields / sizeof fields[0]; index++) {
    print_lines("/proc/self/status", fields[index]);
  }
  print_lines("/proc/self/limits", "");
  print_folder("/proc/self/fd", 1);
  print_folder("/proc/self/task", 0);
  printf("next descriptor %d, personality %x\n", open("/dev/null", O_RDONLY), personality(0xffffffff));
  printf("has no children: %d\n", waitpid(-1, NULL, WNOHANG | __WALL) < 0 && errno == ECHILD);
  unsigned long digest = 0;
  for (char** variable = environ; *variable != NULL; variable++) {
    for (const char* letter = *variable; *letter != 0; letter++) digest = digest * 31 + *letter;
  }
  printf("environment %lx\n", digest);
}

int main(int argc, char** argv) {
  for (int index = 0; index < argc; index++) printf("[%s]\n", argv[index]);
  say("ready");
  while (await_line()) {
    errno = EDOM;
    work();
    REQUIRE(errno == EDOM);
    print_surroundings();
    REQUIRE(dlopen("libm.so.6", RTLD_NOW) != NULL);
    print_surroundings();
    say("end");
  }
  return 0;
}
