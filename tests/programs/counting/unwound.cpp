// Calls that do not return. The argument says how they leave.
#include <pthread.h>

#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <string_view>

#define KEPT __attribute__((noinline))

std::string_view way;
sigjmp_buf landing;
void* own_landing[5];
volatile int sink;

struct Guard {
  ~Guard() { sink = 0; }
};

KEPT void leave() {
  if (way == "throw") throw 1;
  if (way == "longjmp") siglongjmp(landing, 1);
  if (way == "signal") std::raise(SIGUSR1);
  if (way == "builtin") __builtin_longjmp(own_landing, 1);
  if (way == "thread") pthread_exit(nullptr);
}

extern "C" KEPT int inner(int number) {
  const Guard guard;
  if (number % 3 == 1) leave();
  return number;
}

extern "C" KEPT int passing(int number) { return inner(number); }

extern "C" KEPT int query(int number) { return passing(number) + sink; }

KEPT void* attempt(void* number) {
  if (way == "builtin") {
    if (__builtin_setjmp(own_landing) != 0) return nullptr;
  } else if (sigsetjmp(landing, 1) != 0) {
    return nullptr;
  }
  try {
    sink = query(*static_cast<int*>(number));
  } catch (int) {
    sink = 1;
  }
  return nullptr;
}

int main(int, char** argv) {
  way = argv[1];
  static char signal_stack[1 << 16];
  const stack_t stack{signal_stack, 0, sizeof signal_stack};
  sigaltstack(&stack, nullptr);
  struct sigaction action {};
  action.sa_handler = [](int) { siglongjmp(landing, 1); };
  action.sa_flags = SA_ONSTACK;
  sigaction(SIGUSR1, &action, nullptr);
  // The last call is one that does not return.
  for (int number = 0; number < 8; number++) {
    pthread_t thread{};
    if (way != "thread") {
      attempt(&number);
    } else if (pthread_create(&thread, nullptr, attempt, &number) == 0) {
      pthread_join(thread, nullptr);
    }
  }
  std::puts("done");
}
