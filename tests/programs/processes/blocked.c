// For each line of input, prints `woken`. It waits in the call that its argument names, and EINTR is fatal.
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <time.h>

#include "testing.h"

enum { kLongSeconds = 1000 };

static int epoll;
static int sockets[2];
static volatile sig_atomic_t handled;

PROBED void woken(void) { say("woken"); }

static void on_signal(int signal_number, siginfo_t* info, void* context) { handled = 1; }

static void serve(int (*wait_for_input)(void)) {
  say("ready");
  while (1) {
    int result = wait_for_input();
    if (result < 0 && errno == EINTR && handled) {
      say("interrupted");
      continue;
    }
    REQUIRE(result > 0);
    if (!await_line()) return;
    woken();
  }
}

static int wait_nowhere(void) { return 1; }

static int wait_in_epoll(void) {
  struct epoll_event event;
  return epoll_wait(epoll, &event, 1, -1);
}

// The mask of the call must not outlive it.
static int wait_in_epoll_with_mask(void) {
  struct epoll_event event;
  sigset_t mask;
  sigfillset(&mask);
  int result = epoll_pwait(epoll, &event, 1, kLongSeconds * 1000, &mask);
  REQUIRE(sigprocmask(SIG_BLOCK, NULL, &mask) == 0);
  REQUIRE(sigismember(&mask, SIGUSR1) && !sigismember(&mask, SIGTERM));
  return result;
}

static int wait_in_poll(void) {
  struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
  return poll(&input, 1, kLongSeconds * 1000);
}

static int wait_in_select(void) {
  fd_set inputs;
  FD_ZERO(&inputs);
  FD_SET(STDIN_FILENO, &inputs);
  return select(1, &inputs, NULL, NULL, &(struct timeval){.tv_sec = kLongSeconds});
}

// Sleeps once, for long enough that weft usually comes and goes meanwhile.
static int wait_in_nanosleep(void) {
  static int slept;
  struct timespec before, after;
  if (slept++) return 1;
  clock_gettime(CLOCK_MONOTONIC, &before);
  REQUIRE(nanosleep(&(struct timespec){.tv_sec = 1}, NULL) == 0);
  clock_gettime(CLOCK_MONOTONIC, &after);
  return (after.tv_sec - before.tv_sec) * 1000000000 + after.tv_nsec - before.tv_nsec >= 1000000000;
}

static void* signal_on_input(void* unused) {
  REQUIRE(wait_in_poll() == 1);
  kill(getpid(), SIGUSR1);
  return NULL;
}

static void* send_on_input(void* unused) {
  REQUIRE(wait_in_poll() == 1);
  REQUIRE(write(sockets[1], "x", 1) == 1);
  return NULL;
}

static void start_detached(void* (*function)(void*)) {
  pthread_t thread;
  REQUIRE(pthread_create(&thread, NULL, function, NULL) == 0);
  pthread_detach(thread);
}

static int wait_in_sigtimedwait(void) {
  sigset_t wanted;
  sigemptyset(&wanted);
  sigaddset(&wanted, SIGUSR1);
  start_detached(signal_on_input);
  return sigtimedwait(&wanted, NULL, &(struct timespec){.tv_sec = kLongSeconds});
}

static int wait_in_recv(void) {
  char byte = 0;
  start_detached(send_on_input);
  return (int)recv(sockets[0], &byte, 1, 0);
}

static void in_read(void) { serve(wait_nowhere); }
static void in_epoll_wait(void) { serve(wait_in_epoll); }
static void in_epoll_pwait(void) { serve(wait_in_epoll_with_mask); }
static void in_poll(void) { serve(wait_in_poll); }
static void in_select(void) { serve(wait_in_select); }
static void in_nanosleep(void) { serve(wait_in_nanosleep); }
static void in_sigtimedwait(void) { serve(wait_in_sigtimedwait); }

static void in_recv_with_timeout(void) {
  struct timeval timeout = {.tv_sec = kLongSeconds};
  REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
  REQUIRE(setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0);
  serve(wait_in_recv);
}

static void reporting_pid(void) {
  printf("%d\n", getpid());
  in_read();
}

int main(int argc, char** argv) {
  const struct variant variants[] = {
      VARIANT(in_read),       VARIANT(in_epoll_wait), VARIANT(in_epoll_pwait),  VARIANT(in_poll),
      VARIANT(in_select),     VARIANT(in_nanosleep),  VARIANT(in_sigtimedwait), VARIANT(in_recv_with_timeout),
      VARIANT(reporting_pid),
  };
  signal(SIGPIPE, SIG_IGN);
  handle(SIGUSR2, on_signal, SA_RESTART);
  mask_signal(SIG_BLOCK, SIGUSR1);
  epoll = epoll_create1(0);
  REQUIRE(epoll_ctl(epoll, EPOLL_CTL_ADD, STDIN_FILENO, &(struct epoll_event){.events = EPOLLIN}) == 0);
  return RUN_VARIANT(argv, variants);
}
