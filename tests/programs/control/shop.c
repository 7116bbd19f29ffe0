// Takes commands, one a line, and answers each with `ok`.
#include <dlfcn.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "testing.h"

PROBED long work(long number) { return number * 3 + 1; }

PROBED void greet(const char* name, double weight) { KEEP(name); }

// Stays until the next line.
PROBED long linger(long number) {
  say("ok");
  await_line();
  return number + 1;
}

PROBED long hand_on(long number) { return linger(number); }

static void work_and_ask(void) {
  for (long number = 0; number < 100; number++) REQUIRE(work(number) == number * 3 + 1);
  for (int turn = 0; turn < 10; turn++) syscall(SYS_getppid);
}

static void greet_all(void) {
  static const char* const kNames[] = {
      "plain", "",     "a\"b", "back\\slash", "two\nlines", "x\"} 1\nevil{a=\"",
      "\xff",  "\xfe", "é",    "\033[31m",    "# HELP a b", "end\\"};
  for (size_t index = 0; index < sizeof kNames / sizeof kNames[0]; index++) greet(kNames[index], 0.5);
}

int main(void) {
  char line[64];
  setvbuf(stdin, NULL, _IONBF, 0);
  say("ready");
  while (fgets(line, sizeof line, stdin) != NULL) {
    if (strcmp(line, "greet\n") == 0) {
      greet_all();
    } else if (strcmp(line, "linger\n") == 0) {
      REQUIRE(hand_on(41) == 42);
    } else if (strcmp(line, "load\n") == 0) {
      double (*cube_root)(double) = (double (*)(double))dlsym(dlopen("libm.so.6", RTLD_NOW), "cbrt");
      REQUIRE(cube_root(8) == 2);
    } else if (strcmp(line, "fork\n") == 0) {
      if (fork() != 0) return wait(NULL) < 0;
      printf("%d\n", getpid());
      fflush(stdout);
      continue;
    } else {
      work_and_ask();
    }
    say("ok");
  }
  return 0;
}
