// workers WORKERS, or workers once ROUNDS. A round is a call of handle, which makes one failing system call
// and uses a millisecond of CPU time. Each line of input is answered when it is done:
//   all ROUNDS           this process and each worker
//   fork ROUNDS          a new child
//   exec ROUNDS PROGRAM  a new child, as PROGRAM once ROUNDS
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { kMostWorkers = 128 };

static long cpu_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1000000000 + now.tv_nsec;
}

__attribute__((noinline)) int handle(void) {
  for (const long end = cpu_ns() + 1000000; cpu_ns() < end;) {
    for (volatile int spin = 0; spin < 20000; spin++) continue;
  }
  return rmdir("/nonexistent/folder");  // line: fails
}

static void run_rounds(long rounds) {
  while (rounds-- > 0) handle();
}

static int start_worker(const int done[2]) {
  int orders[2];
  if (pipe(orders) != 0) exit(1);
  if (fork() != 0) return close(orders[0]), orders[1];
  close(orders[1]);
  for (long rounds; read(orders[0], &rounds, sizeof rounds) > 0;) {
    run_rounds(rounds);
    if (write(done[1], "", 1) != 1) break;
  }
  _exit(0);
}

static void run_child(const char* program, const char* rounds) {
  const pid_t child = fork();
  if (child != 0) return (void)waitpid(child, NULL, 0);
  if (program[0] != 0) execl(program, program, "once", rounds, NULL);
  run_rounds(strtol(rounds, NULL, 10));
  _exit(0);
}

int main(int argc, char** argv) {
  if (argc == 3) return run_rounds(strtol(argv[2], NULL, 10)), 0;
  const long count = strtol(argv[1], NULL, 10);
  int workers[kMostWorkers];
  int done[2];
  if (count > kMostWorkers || pipe(done) != 0) return 1;
  for (long index = 0; index < count; index++) workers[index] = start_worker(done);
  setlinebuf(stdout);
  puts("ready");
  for (char line[4200]; fgets(line, sizeof line, stdin) != NULL; puts("done")) {
    char verb[8] = "", digits[16] = "", program[4097] = "", byte;
    sscanf(line, "%7s %15s %4096s", verb, digits, program);
    const long rounds = strtol(digits, NULL, 10);
    if (strcmp(verb, "all") != 0) {
      run_child(program, digits);
      continue;
    }
    run_rounds(rounds);
    for (long index = 0; index < count; index++) {
      if (write(workers[index], &rounds, sizeof rounds) < 0 || read(done[0], &byte, 1) != 1) return 1;
    }
  }
  return 0;
}
