// Makes each call of table.c in a thread of its own. It takes one command a line, and answers each:
//   start    the threads make their calls; it answers when all sleep
//   ignored  each thread gets two signals that the program ignores
//   handled  each thread gets a signal that it handles
//   finish   the other sides do their part; it prints a line for each call, and exits
// With the argument `filtered`, a seccomp filter kills a thread for any call that could go on with its own.
// With `crowded`, the padding of the vDSO is in use.
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/auxv.h>
#include <sys/msg.h>
#include <sys/prctl.h>
#include <sys/sem.h>
#include <sys/syscall.h>
#include <time.h>

#include "woken/call.h"

static int is_filtered;
static volatile int is_finishing;

PROBED void never(void) { say("never"); }
PROBED void nor_this(void) { say("nor this"); }
PROBED int answer(void) { return 42; }

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

static void forbid_other_calls(unsigned own) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, own, 4, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_restart_syscall, 2, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_poll, 1, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_sendto, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  struct sock_fprog filter = {sizeof rules / sizeof rules[0], rules};
  REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
          prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}

static void fill_end_of_vdso(void) {
  const Elf64_Ehdr* vdso = (void*)getauxval(AT_SYSINFO_EHDR);
  const size_t last = (vdso->e_shoff + vdso->e_shnum * sizeof(Elf64_Shdr)) | 4095;
  const int memory = open("/proc/self/mem", O_WRONLY);
  REQUIRE(pwrite(memory, "x", 1, (off_t)vdso + last) == 1 && close(memory) == 0);
}

static void make_call(struct call* it) {
  const long* given = it->arguments;
  long result = it->number, first = given[0], second = given[1], third = given[2];
  register long fourth __asm__("r10") = given[3];
  register long fifth __asm__("r8") = given[4];
  register long sixth __asm__("r9") = given[5];
  __asm__ volatile("syscall"
                   : "+a"(result), "+D"(first), "+S"(second), "+d"(third), "+r"(fourth), "+r"(fifth),
                     "+r"(sixth)
                   :
                   : "rcx", "r11", "memory");
  const long after[6] = {first, second, third, fourth, fifth, sixth};
  it->result = result;
  it->kept_registers = memcmp(after, given, sizeof after) == 0;
}

static void* run_call(void* argument) {
  struct call* it = argument;
  if (is_filtered) forbid_other_calls(it->number);
  const double start = now();
  it->tid = gettid();
  make_call(it);
  it->seconds = now() - start;
  it->has_ended = is_finishing ? 2 : 1;
  return NULL;
}

static int sleeps(const struct call* it) {
  char text[64];
  snprintf(text, sizeof text, "/proc/self/task/%d/stat", it->tid);
  const int file = open(text, O_RDONLY);
  const ssize_t size = read(file, text, sizeof text - 1);
  close(file);
  text[size > 0 ? size : 0] = 0;
  return strstr(text, ") S") != NULL;
}

static void start(void) {
  for (struct call* it = calls; it != calls + call_count; it++) {
    it->time.tv_sec = kTimeOutMs / 1000;
    it->prepare(it);
  }
  for (struct call* it = calls; it != calls + call_count; it++)
    REQUIRE(pthread_create(&it->thread, NULL, run_call, it) == 0);
  for (struct call* it = calls; it != calls + call_count; it++) {
    while (!it->has_ended && !sleeps(it)) usleep(1000);
  }
}

static void signal_all(int number) {
  for (struct call* it = calls; it != calls + call_count; it++) tgkill(getpid(), it->tid, number);
}

static void* run_other_side(void* argument) {
  struct call* it = argument;
  it->finish(it);
  return NULL;
}

// A socket can keep an error for the next call.
static int error_left_by(const struct call* it) {
  int error = 0;
  getsockopt(it->near, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
  return error;
}

static void finish(void) {
  is_finishing = 1;
  for (struct call* it = calls; it != calls + call_count; it++) {
    if (it->finish) REQUIRE(pthread_create(&it->finisher, NULL, run_other_side, it) == 0);
  }
  for (struct call* it = calls; it != calls + call_count; it++) {
    pthread_join(it->thread, NULL);
    if (it->finish) pthread_join(it->finisher, NULL);
    unsigned in_messages = 0;
    for (int index = 0; index < kMessages; index++) in_messages += it->messages[index].msg_len;
    const char* kind = !it->finish ? "timed" : it->has_ended == 2 ? "waited" : "early";
    printf(
        "%s %.3f %s result=%ld registers=%d received=%d drained=%zu in_messages=%u error=%d control=%zu "
        "flags=%d\n",
        it->name, it->seconds, kind, it->result, it->kept_registers,
        memcmp(it->buffer, pattern, it->to_receive) == 0, it->drained, in_messages, error_left_by(it),
        it->messages[0].msg_hdr.msg_controllen, it->messages[0].msg_hdr.msg_flags);
    if (it->number == SYS_semop || it->number == SYS_semtimedop) semctl(it->arguments[0], 0, IPC_RMID);
    if (it->number == SYS_msgrcv) msgctl(it->arguments[0], IPC_RMID, NULL);
  }
}

static void on_signal(int number, siginfo_t* info, void* context) { KEEP(number + (info == context)); }

int main(int argc, char** argv) {
  is_filtered = argc > 1 && strcmp(argv[1], "filtered") == 0;
  if (argc > 1 && strcmp(argv[1], "crowded") == 0) fill_end_of_vdso();
  for (int index = 0; index < kBlock; index++) pattern[index] = (char)(index % 251);
  signal(SIGUSR2, SIG_IGN);
  handle(SIGUSR1, on_signal, 0);
  say("ready");
  for (char command[16]; fgets(command, sizeof command, stdin) != NULL && command[0] != 'f'; say("done")) {
    if (command[0] == 's') start();
    if (command[0] == 'i') signal_all(SIGUSR2), signal_all(SIGURG);
    if (command[0] == 'h') signal_all(SIGUSR1);
  }
  finish();
  return 0;
}
