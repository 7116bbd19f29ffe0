// Unwinds through functions that have return probes.
#include <dlfcn.h>
#include <execinfo.h>
#include <pthread.h>

#include <array>

#include "testing.h"

namespace {

long destroyed = 0;

struct Guard {
  ~Guard() { destroyed++; }
};

}  // namespace

extern "C" {

PROBED long thrower(long number) {
  if (number % 4 == 0) throw number;
  return number * 2;
}

PROBED long cleans_up(long number) {
  Guard guard;
  return thrower(number) + 1;
}

PROBED long rethrows_some(long number) {
  try {
    return cleans_up(number);
  } catch (long thrown) {
    if (thrown % 8 == 0) throw;
    return -1;
  }
}

PROBED long waits_for_cancel(long number) {
  Guard guard;
  if (number % 2 == 0) pause();
  return number;
}

PROBED long exits_thread(long number) {
  Guard guard;
  if (number % 2 == 0) pthread_exit(nullptr);
  return number;
}

// Return addresses are printed relative to their files, so they are the same in every run.
PROBED long prints_backtrace(long number) {
  std::array<void*, 32> frames{};
  int depth = backtrace(frames.data(), frames.size());
  for (int index = 0; index < depth; index++) {
    Dl_info found{};
    REQUIRE(dladdr(frames[index], &found) != 0);
    printf("%tx ", static_cast<char*>(frames[index]) - static_cast<char*>(found.dli_fbase));
  }
  return number;
}

PROBED long calls_backtrace(long number) { return prints_backtrace(number) + 1; }
}

namespace {

void exceptions() {
  for (long number = 1; number <= 100; number++) {
    try {
      printf("%ld\n", rethrows_some(number));
    } catch (long thrown) {
      printf("caught %ld, destroyed %ld\n", thrown, destroyed);
    }
  }
}

template <long (*function)(long)>
void* in_thread(void* number) {
  Guard guard;
  return reinterpret_cast<void*>(function(reinterpret_cast<long>(number)));
}

void run_threads(void* (*start)(void*), bool cancel) {
  for (long number = 1; number <= 10; number++) {
    pthread_t thread{};
    void* result = nullptr;
    REQUIRE(pthread_create(&thread, nullptr, start, reinterpret_cast<void*>(number)) == 0);
    if (cancel && number % 2 == 0) pthread_cancel(thread);
    pthread_join(thread, &result);
    printf("%p, destroyed %ld\n", result, destroyed);
  }
}

void cancellation() { run_threads(in_thread<waits_for_cancel>, true); }
void thread_exit() { run_threads(in_thread<exits_thread>, false); }

void backtraces() {
  for (long number = 1; number <= 10; number++) printf("%ld\n", calls_backtrace(number));
}

}  // namespace

int main(int, char** argv) {
  const variant variants[] = {VARIANT(exceptions), VARIANT(cancellation), VARIANT(thread_exit),
                              VARIANT(backtraces)};
  return RUN_VARIANT(argv, variants);
}
