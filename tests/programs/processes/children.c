// children VARIANT [inspect]: calls `work` 100 times, has a child or a new image call it 50 times, and, if it
// is still there, calls it 100 times more. With `inspect`, the child prints what a tracer might have changed.
#include <asm/prctl.h>
#include <pthread.h>
#include <sched.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "testing.h"

enum { kChildStatus = 7 };

static char* child_arguments[] = {NULL, "as_child", NULL, NULL};
static _Alignas(16) char child_stack[1 << 16];

PROBED long work(long number) { return number * 3 + 1; }

static void work_times(long times) {
  for (long number = 0; number < times; number++) REQUIRE(work(number) == number * 3 + 1);
}

static void inspect(void) {
  unsigned long gs_base = 1, code = 0;
  char line[256];
  syscall(SYS_arch_prctl, ARCH_GET_GS, &gs_base);
  memcpy(&code, (const void*)work, sizeof code);
  dprintf(STDOUT_FILENO, "gs %lx, code %lx\n", gs_base, code);
  FILE* status = fopen("/proc/self/status", "r");
  while (fgets(line, sizeof line, status) != NULL) {
    if (strstr(line, "TracerPid") || strstr(line, "SigBlk")) dprintf(STDOUT_FILENO, "%s", line);
  }
}

static int child_main(void* unused) {
  work_times(50);
  if (child_arguments[2] != NULL) inspect();
  _exit(kChildStatus);
}

static void as_child(void) { child_main(NULL); }

static void await(pid_t child) {
  int status = 0;
  REQUIRE(waitpid(child, &status, __WALL) == child);
  printf("child status %x\n", status);
  work_times(100);
}

static void after_fork(pid_t child) { child == 0 ? as_child() : await(child); }

static void* exec_child_image(void* unused) {
  execv(child_arguments[0], child_arguments);
  _exit(98);
}

PROBED pid_t forks_inside(long number) { return fork() + (pid_t)(number - 42); }

static void by_fork(void) { after_fork(forks_inside(42)); }
static void by_raw_fork(void) { after_fork((pid_t)syscall(SYS_fork)); }
static void by_raw_clone(void) { after_fork((pid_t)syscall(SYS_clone, 0, NULL, NULL, NULL, 0)); }

static void by_clone_sharing_memory(void) {
  await(clone(child_main, child_stack + sizeof child_stack, CLONE_VM | SIGCHLD, NULL));
}

static void by_vfork(void) {
  pid_t child = vfork();
  if (child == 0) as_child();
  await(child);
}

static void by_vfork_and_exec(void) {
  pid_t child = vfork();
  if (child == 0) exec_child_image(NULL);
  await(child);
}

static void by_fork_and_exec(void) {
  pid_t child = fork();
  if (child == 0) exec_child_image(NULL);
  await(child);
}

static void by_posix_spawn(void) {
  pid_t child = 0;
  REQUIRE(posix_spawn(&child, child_arguments[0], NULL, NULL, child_arguments, environ) == 0);
  await(child);
}

static void in_second_thread(void* (*function)(void*)) {
  pthread_t thread;
  REQUIRE(pthread_create(&thread, NULL, function, NULL) == 0);
  pthread_join(thread, NULL);
}

static void* fork_here(void* unused) {
  by_fork();
  return NULL;
}

static void by_fork_in_thread(void) { in_second_thread(fork_here); }
static void by_exec(void) { exec_child_image(NULL); }
static void by_exec_in_thread(void) { in_second_thread(exec_child_image); }

static void by_failed_exec(void) {
  REQUIRE(execv("/no/such/program", child_arguments) < 0);
  work_times(100);
}

// The child starts to work only when its parent has gone.
static void by_orphan(void) {
  int parent_lives[2];
  char byte = 0;
  REQUIRE(pipe(parent_lives) == 0);
  if (fork() != 0) return;
  close(parent_lives[1]);
  REQUIRE(read(parent_lives[0], &byte, 1) == 0);
  as_child();
}

int main(int argc, char** argv) {
  const struct variant variants[] = {
      VARIANT(as_child),
      VARIANT(by_fork),
      VARIANT(by_raw_fork),
      VARIANT(by_raw_clone),
      VARIANT(by_clone_sharing_memory),
      VARIANT(by_vfork),
      VARIANT(by_vfork_and_exec),
      VARIANT(by_fork_and_exec),
      VARIANT(by_posix_spawn),
      VARIANT(by_fork_in_thread),
      VARIANT(by_exec),
      VARIANT(by_exec_in_thread),
      VARIANT(by_failed_exec),
      VARIANT(by_orphan),
  };
  child_arguments[0] = argv[0];
  child_arguments[2] = argv[2];
  if (strcmp(argv[1], "as_child") != 0) work_times(100);
  return RUN_VARIANT(argv, variants);
}
