// tail_calls VARIANT [throw]: with `throw`, the function at the end of the tail calls throws every fifth
// time.
#include <pthread.h>

#include <array>

#include "testing.h"

extern "C" {

extern bool throwing;
long direct(long), conditional(long), through_plt(long), through_got(long), through_register(long);
long through_table(long), chain_start(long), is_even(long);

PROBED long finish(long number) {
  if (throwing && number % 5 == 0) throw number;
  return number * 2;
}

PROBED int compare_text(const void* left, const void* right) {
  return strcmp(static_cast<const char*>(left), static_cast<const char*>(right));
}

PROBED void on_signal(int signal_number) { direct(signal_number); }

PROBED void* thread_main(void* number) {
  return reinterpret_cast<void*>(direct(reinterpret_cast<long>(number)));
}
}

namespace {

template <long (*function)(long)>
PROBED void call_directly(long number) {
  try {
    printf("%ld\n", function(number));
  } catch (long thrown) {
    printf("caught %ld\n", thrown);
  }
}

PROBED void call_indirectly(long (*function)(long), long number) {
  try {
    printf("%ld\n", function(number));
  } catch (long thrown) {
    printf("caught %ld\n", thrown);
  }
}

// From two call sites by turns.
template <long (*function)(long)>
void hundred_calls() {
  for (long number = 1; number <= 100; number++) {
    number % 3 == 0 ? call_indirectly(function, number) : call_directly<function>(number);
  }
}

// `finish` returns to the same place, with the same stack pointer, as the call of `direct` before it.
void shared_call_site() {
  for (long number = 1; number <= 100; number++) {
    call_indirectly(direct, number);
    call_indirectly(finish, 1);
  }
}

void mutual_recursion() { printf("%ld\n", is_even(20)); }

void called_by_libc() {
  std::array<char[2], 2> words = {{"b", "a"}};
  // The pointer keeps the compiler from sorting by itself.
  int (*volatile compare)(const void*, const void*) = compare_text;
  qsort(words.data(), words.size(), sizeof words[0], compare);
  puts(words[0]);
  pthread_t thread{};
  REQUIRE(pthread_create(&thread, nullptr, thread_main, reinterpret_cast<void*>(1)) == 0);
  pthread_join(thread, nullptr);
  signal(SIGUSR1, on_signal);
  for (int turn = 0; turn < 3; turn++) raise(SIGUSR1);
}

}  // namespace

int main(int argc, char** argv) {
  throwing = argc > 2;
  const variant variants[] = {
      {"direct", hundred_calls<direct>},
      {"conditional", hundred_calls<conditional>},
      {"through_plt", hundred_calls<through_plt>},
      {"through_got", hundred_calls<through_got>},
      {"through_register", hundred_calls<through_register>},
      {"through_table", hundred_calls<through_table>},
      {"chain_start", hundred_calls<chain_start>},
      VARIANT(shared_call_site),
      VARIANT(mutual_recursion),
      VARIANT(called_by_libc),
  };
  return RUN_VARIANT(argv, variants);
}
