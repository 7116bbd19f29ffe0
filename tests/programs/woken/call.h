// One blocking system call, with the other side that lets it finish.
#pragma once

#include <pthread.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "testing.h"

enum { kTimeOutMs = 2000, kBlock = 1 << 20, kEarly = 100, kLate = 200, kMessages = 4, kManyPieces = 64 };

struct call {
  const char* name;
  void (*prepare)(struct call*);
  // Runs when the test says so, or is null for a call that times out.
  void (*finish)(struct call*);

  long number;
  long arguments[6];
  int near, far;
  long handle;
  size_t to_receive;  // how much of `buffer` must then be the pattern
  size_t drained;
  char buffer[2 * kLate];
  struct iovec pieces[kManyPieces];
  long control[8];
  struct mmsghdr messages[kMessages];
  struct timespec time;
  pthread_t thread, finisher;
  volatile int tid, has_ended;
  long result;
  int kept_registers;
  double seconds;
};

extern char pattern[kBlock];
extern struct call calls[];
extern const int call_count;
