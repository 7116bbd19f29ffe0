// Makes known numbers of system calls, with arguments that nothing else uses.
#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

#include "testing.h"

static int file_of(const char* path, long size) {
  int file = open(path, O_RDWR | O_CREAT | O_TRUNC, 0600);
  REQUIRE(file >= 0 && ftruncate(file, size) == 0 && unlink(path) == 0);
  return file;
}

// Reads 1 to 100 bytes from each of two files, of 12345 and of 50 bytes, in the current folder.
static void reads(void) {
  int files[] = {file_of("large", 12345), file_of("small", 50)};
  char buffer[100];
  for (size_t count = 1; count <= 100; count++) {
    for (int index = 0; index < 2; index++) {
      REQUIRE(lseek(files[index], 0, SEEK_SET) == 0);
      REQUIRE(read(files[index], buffer, count) > 0);
    }
  }
  REQUIRE(write(files[0], "greetings", 10) == 10);
}

static void sleeps(void) {
  struct timespec pause = {0, 50000000};
  for (int round = 0; round < 3; round++) REQUIRE(nanosleep(&pause, NULL) == 0);
}

PROBED void before_call(int round) { KEEP(round); }

static void asks(void) {
  for (int round = 0; round < 1000; round++) {
    before_call(round);
    syscall(SYS_getppid);
  }
}

static void asks_differently(void) {
  for (long round = 0; round < 70000; round++) syscall(SYS_getppid, round);
}

static void asks_with_child(void) {
  pid_t child = fork();
  asks();
  if (child == 0) _exit(0);
  REQUIRE(waitpid(child, NULL, 0) == child);
}

static void asks_on_demand(void) {
  say("ready");
  while (await_line()) {
    asks();
    say("done");
  }
}

int main(int count, char** arguments) {
  const struct variant variants[] = {VARIANT(reads),          VARIANT(sleeps),
                                     VARIANT(asks),           VARIANT(asks_with_child),
                                     VARIANT(asks_on_demand), VARIANT(asks_differently)};
  REQUIRE(count == 2);
  return RUN_VARIANT(arguments, variants);
}
