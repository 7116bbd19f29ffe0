// What the test programs share. A program's standard output must not depend on chance or on weft.
#pragma once

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

// A function that is really called, under its own name and by the ABI.
#ifdef __clang__
#define PROBED __attribute__((noinline, used))
#else
#define PROBED __attribute__((noipa, used))
#endif

// Makes the compiler compute a value here, and forget what it knows about memory.
#define KEEP(value) __asm__ volatile("" : : "g"(value) : "memory")

#define REQUIRE(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))

__attribute__((noreturn)) static inline void fail(const char* file, int line, const char* condition) {
  fprintf(stderr, "%s:%d: not true: %s\n", file, line, condition);
  _exit(99);
}

// Reports a count that differs from run to run, for the test to compare with weft's.
static inline void tally(const char* name, long count) { fprintf(stderr, "tally %s %ld\n", name, count); }

static inline void say(const char* line) {
  puts(line);
  fflush(stdout);
}

// Returns 0 at the end of the input. It reads no further than the line, so an exec loses nothing.
static inline int await_line(void) {
  char byte = 0;
  while (byte != '\n') {
    ssize_t length = read(STDIN_FILENO, &byte, 1);
    REQUIRE(length >= 0);
    if (length == 0) return 0;
  }
  return 1;
}

static inline void handle(int signal_number, void (*handler)(int, siginfo_t*, void*), int flags) {
  struct sigaction action;
  memset(&action, 0, sizeof action);
  action.sa_sigaction = handler;
  action.sa_flags = SA_SIGINFO | flags;
  REQUIRE(sigaction(signal_number, &action, NULL) == 0);
}

static inline void mask_signal(int how, int signal_number) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal_number);
  REQUIRE(pthread_sigmask(how, &set, NULL) == 0);
}

// One SIGALRM. Setting it again in the handler leaves the program time to run, however slow the handler is.
static inline void alarm_in(long microseconds) {
  struct itimerval timer = {{0, 0}, {0, microseconds}};
  REQUIRE(setitimer(ITIMER_REAL, &timer, NULL) == 0);
}

struct variant {
  const char* name;
  void (*run)(void);
};

#define VARIANT(function) \
  { #function, function }

// The body of a `main` that runs the variant named by its first argument.
#define RUN_VARIANT(argv, variants) run_variant((argv)[1], variants, sizeof(variants) / sizeof((variants)[0]))

static inline int run_variant(const char* name, const struct variant* variants, size_t count) {
  size_t index = 0;
  while (name != NULL && index < count && strcmp(variants[index].name, name) != 0) index++;
  REQUIRE(name != NULL && index < count);
  variants[index].run();
  return 0;
}
