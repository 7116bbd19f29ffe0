// The standard library's locks, whose calls of the C library may be inlined or not.
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <shared_mutex>

#include "testing.h"

namespace shop {

struct Guarded {
  long version = 0;
  std::mutex mutex;
};

struct Book : Guarded {
  std::shared_mutex prices;
  std::recursive_timed_mutex audit;
};

Book book;
std::mutex first;
std::mutex second;
std::condition_variable changed;

PROBED void guards() {
  const std::lock_guard<std::mutex> guard(book.mutex);  // line: guard
}

PROBED void shares() {
  const std::shared_lock lock(book.prices);  // line: shared
}

PROBED void times() {
  const std::unique_lock lock(book.audit, std::chrono::seconds(1));  // line: timed
}

PROBED void takes_two() {
  const std::scoped_lock both(first, second);  // line: scoped
}

PROBED void sleeps() {
  static std::mutex local;
  std::unique_lock lock(local);                          // line: unique
  changed.wait_for(lock, std::chrono::milliseconds(1));  // line: sleeps
}

}  // namespace shop

int main() {
  for (int round = 0; round < 5; round++) {
    shop::guards();
    shop::shares();
    shop::times();
    shop::takes_two();
    shop::sleeps();
  }
}
