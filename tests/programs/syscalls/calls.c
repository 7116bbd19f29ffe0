// Makes system calls whose arguments, files and results are known. It runs in an empty folder.
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "testing.h"

static int create(const char* path, int flags) {
  const int file = open(path, O_RDWR | O_CREAT | flags, 0640);
  REQUIRE(file >= 0);
  return file;
}

// A call that does nothing but show which file a descriptor is.
static void show(int file) { lseek(file, 0, SEEK_CUR); }

// The text, on a page that is mapped and has not been touched.
static char* untouched(const char* text) {
  const int file = memfd_create("text", 0);
  REQUIRE(write(file, text, strlen(text) + 1) > 0);
  return mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, file, 0);
}

static void arguments(void) {
  char buffer[64];
  const int file = create("odd\033[2J\n\xff", O_CLOEXEC);
  REQUIRE(write(file, "0123456789abcdefghijklmnopqrstuvwxyz", 36) == 36);
  const struct iovec parts[] = {{"one", 3}, {"two", 3}};
  REQUIRE(writev(file, parts, 2) == 6);
  REQUIRE(pread(file, buffer, sizeof buffer, 39) == 3);
  REQUIRE(fsync(file) == 0);
  struct stat status;
  REQUIRE(syscall(SYS_fstat, file, &status) == 0);
  struct flock lock = {.l_type = F_WRLCK, .l_start = 5, .l_len = 7};
  REQUIRE(fcntl(file, F_SETLK, &lock) == 0);

  REQUIRE(rmdir(untouched("/no/such/folder")) == -1);
  REQUIRE(syscall(SYS_chroot, 8) == -1);
  static char long_path[2000];
  memset(long_path, 'x', sizeof long_path - 1);
  REQUIRE(unlink(long_path) == -1);
  REQUIRE(syscall(999, 1, 2, 3, 4, 5, 6) == -1);
}

static void* open_in_thread(void* file) {
  *(int*)file = create("of-thread", 0);
  return NULL;
}

static void descriptors(void) {
  REQUIRE(mkdir("folder", 0700) == 0 && chdir("folder") == 0);
  REQUIRE(dup2(create("./kept", 0), 20) == 20);
  REQUIRE(dup3(create("../closed-by-exec", 0), 21, O_CLOEXEC) == 21);
  REQUIRE(fcntl(20, F_DUPFD, 22) == 22 && ioctl(22, FIOCLEX) == 0);
  int file = 0;
  pthread_t thread;
  REQUIRE(pthread_create(&thread, NULL, open_in_thread, &file) == 0 && pthread_join(thread, NULL) == 0);
  show(file);
  close(file);
  show(file);
  if (fork() == 0) {
    show(21);
    REQUIRE(dup2(create("of-child", 0), 20) == 20);
    execl(untouched("/proc/self/exe"), "calls", untouched("after_exec"), NULL);
  }
  REQUIRE(wait(NULL) > 0);
  show(20);
}

static void after_exec(void) {
  for (int file = 20; file <= 22; file++) show(file);
}

static void* execute(void* unused) {
  execl("/proc/self/exe", "calls", "after_exec", NULL);
  return unused;
}

static void exec_in_thread(void) {
  REQUIRE(dup2(create("kept", 0), 20) == 20);
  pthread_t thread;
  REQUIRE(pthread_create(&thread, NULL, execute, NULL) == 0);
  pause();
}

static int listen_on_loopback(struct sockaddr_in* address) {
  *address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof *address;
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  REQUIRE(bind(listener, address, size) == 0 && listen(listener, 1) == 0);
  REQUIRE(getsockname(listener, address, &size) == 0);
  return listener;
}

static void sockets(void) {
  struct sockaddr_in address;
  socklen_t size = sizeof address;
  const int listener = listen_on_loopback(&address);
  const int client = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  printf("%d ", ntohs(address.sin_port));
  REQUIRE(connect(client, &address, size) == 0);
  const int server = accept(listener, &address, &size);
  printf("%d\n", ntohs(address.sin_port));
  char buffer[16];
  struct iovec part = {buffer, sizeof buffer};
  struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
  REQUIRE(send(client, "ping", 4, MSG_NOSIGNAL) == 4 && recvmsg(server, &message, 0) == 4);
}

static void waits(void) {
  struct sockaddr_in address;
  const int listener = listen_on_loopback(&address);
  const int file = create("early", 0);
  printf("ready\n%d\n", ntohs(address.sin_port));
  fflush(stdout);
  while (await_line()) {
    show(file);
    show(listener);
    say("done");
  }
}

static int pipe_ends[2];

static void fill_pipe(int number, siginfo_t* info, void* context) {
  REQUIRE(write(pipe_ends[1], "x", 1) == 1);
}

// The test sends the signal once the read blocks.
static void restarts(void) {
  char byte = 0;
  REQUIRE(pipe(pipe_ends) == 0);
  handle(SIGUSR1, fill_pipe, SA_RESTART);
  printf("ready\n%d\n", getpid());
  fflush(stdout);
  REQUIRE(read(pipe_ends[0], &byte, 1) == 1);
}

// Number 20 is getpid for 32 bits, and writev for 64.
static void call_32(void) {
  long result = 20;
  __asm__ volatile("int $0x80"
                   : "+a"(result)
                   : "b"(1), "c"(2), "d"(3), "S"(4), "D"(5)
                   : "r8", "r9", "r10", "r11");
  REQUIRE(result == getpid());
}

static void denied(void) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_mkdir, 0, 1),
      BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EACCES), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
  const struct sock_fprog filter = {sizeof rules / sizeof rules[0], rules};
  REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
          prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
  char path[] = "denied";
  REQUIRE(mkdir(path, 0700) == -1);
}

static void floods(void) {
  say("ready");
  await_line();
  for (int count = 0; count < 5000; count++) syscall(SYS_getppid);
  say("done");
}

// Writes each file's name to it, while other threads close and reuse the same descriptors.
static void* churn(void* name) {
  for (;;) {
    const int file = create(name, 0);
    REQUIRE(pwrite(file, name, 1, 0) == 1 && close(file) == 0);
    usleep(1);
  }
}

static void churns(void) {
  static char names[][2] = {"a", "b", "c"};
  pthread_t thread;
  for (int index = 0; index < 3; index++) REQUIRE(pthread_create(&thread, NULL, churn, names[index]) == 0);
  say("ready");
  await_line();
}

// Any wake-up makes epoll_wait fail.
static void polls(void) {
  const int waiter = epoll_create1(0);
  struct epoll_event event = {.events = EPOLLIN};
  REQUIRE(epoll_ctl(waiter, EPOLL_CTL_ADD, STDIN_FILENO, &event) == 0);
  say("ready");
  REQUIRE(epoll_wait(waiter, &event, 1, 1000000) == 1);
}

int main(int argc, char** argv) {
  static const struct variant variants[] = {
      VARIANT(arguments), VARIANT(descriptors), VARIANT(after_exec), VARIANT(exec_in_thread),
      VARIANT(sockets),   VARIANT(waits),       VARIANT(restarts),   VARIANT(call_32),
      VARIANT(denied),    VARIANT(floods),      VARIANT(churns),     VARIANT(polls)};
  umask(0);
  return RUN_VARIANT(argv, variants);
}
