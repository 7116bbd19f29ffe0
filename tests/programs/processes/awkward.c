// awkward VARIANT: things that programs do which a tracer can easily upset.
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "testing.h"

enum { kRounds = 500, kPageSize = 4096 };

static const long kReadable = 1;
static const long* const kUnmapped = (const long*)0x100000000;
static volatile long calls;
static volatile char* guarded_page;

PROBED void work(const long* pointer) {
  KEEP(pointer);
  calls++;
}

static void not_dumpable_forks(void) {
  REQUIRE(prctl(PR_SET_DUMPABLE, 0) == 0);
  work(&kReadable);
  if (fork() == 0) {
    work(kUnmapped);
    _exit(prctl(PR_GET_DUMPABLE));
  }
  int status = 0;
  wait(&status);
  printf("child status %x\n", status);
}

static volatile long alarms;

static void count_alarm(int signal_number, siginfo_t* info, void* context) {
  if (++alarms < kRounds) alarm_in(100);
}

static void not_dumpable_gets_signals(void) {
  REQUIRE(prctl(PR_SET_DUMPABLE, 0) == 0);
  handle(SIGALRM, count_alarm, 0);
  alarm_in(100);
  while (alarms < kRounds) work(&kReadable);
  tally("work", calls);
}

static void open_page(int signal_number, siginfo_t* info, void* context) {
  mprotect((void*)guarded_page, kPageSize, PROT_READ | PROT_WRITE);
}

static void* work_with_signals_blocked(void* unused) {
  mask_signal(SIG_BLOCK, SIGSEGV);
  for (int round = 0; round < kRounds; round++) work(kUnmapped);
  return NULL;
}

static void needs_its_handler_meanwhile(void) {
  guarded_page = mmap(NULL, kPageSize, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  handle(SIGSEGV, open_page, 0);
  pthread_t thread;
  REQUIRE(pthread_create(&thread, NULL, work_with_signals_blocked, NULL) == 0);
  while (calls < kRounds) {
    *guarded_page = 1;
    mprotect((void*)guarded_page, kPageSize, PROT_NONE);
  }
  pthread_join(thread, NULL);
}

static void waits_among_ignored_signals(void) {
  work(&kReadable);
  signal(SIGALRM, SIG_IGN);
  ualarm(20000, 20000);
  struct epoll_event event;
  printf("epoll_wait gives %d\n", epoll_wait(epoll_create1(0), &event, 1, 100));
}

static void traces_its_child(void) {
  work(&kReadable);
  const pid_t child = fork();
  if (child == 0) _exit(pause());
  printf("seize gives %ld\n", ptrace(PTRACE_SEIZE, child, NULL, NULL));
  kill(child, SIGKILL);
}

static void counts_terminations(void) {
  sigset_t term;
  sigemptyset(&term);
  sigaddset(&term, SIGTERM);
  mask_signal(SIG_BLOCK, SIGTERM);
  say("ready");
  int count = sigwaitinfo(&term, NULL) == SIGTERM;
  while (sigtimedwait(&term, NULL, &(struct timespec){.tv_sec = 1}) == SIGTERM) count++;
  printf("%d\n", count);
}

static void locks_its_memory(void) { printf("mlockall gives %d\n", mlockall(MCL_CURRENT)); }

static void* fork_for_ever(void* unused) {
  while (fork() != 0) {
  }
  _exit(0);
}

static void exits_while_forking(void) {
  work(&kReadable);
  pthread_t thread;
  for (int count = 0; count < 3; count++) pthread_create(&thread, NULL, fork_for_ever, NULL);
  usleep(5000);
  _exit(0);
}

int main(int argc, char** argv) {
  const struct variant variants[] = {
      VARIANT(not_dumpable_forks),
      VARIANT(not_dumpable_gets_signals),
      VARIANT(needs_its_handler_meanwhile),
      VARIANT(waits_among_ignored_signals),
      VARIANT(traces_its_child),
      VARIANT(counts_terminations),
      VARIANT(locks_its_memory),
      VARIANT(exits_while_forking),
  };
  return RUN_VARIANT(argv, variants);
}
