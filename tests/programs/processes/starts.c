// starts VARIANT COMMAND...: calls `work` once, then starts the command.
#include <spawn.h>
#include <sys/wait.h>

#include "testing.h"

static char** command;

PROBED void work(void) { KEEP(0); }

static void by_exec(void) { REQUIRE(execv(command[0], command) == 0); }

static void by_fork(void) {
  if (fork() == 0) by_exec();
  REQUIRE(wait(NULL) > 0);
}

static void by_posix_spawn(void) {
  REQUIRE(posix_spawn(NULL, command[0], NULL, NULL, command, environ) == 0);
  REQUIRE(wait(NULL) > 0);
}

int main(int argc, char** argv) {
  const struct variant variants[] = {VARIANT(by_exec), VARIANT(by_fork), VARIANT(by_posix_spawn)};
  command = argv + 2;
  work();
  return RUN_VARIANT(argv, variants);
}
