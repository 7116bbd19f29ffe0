// own_faults VARIANT: the program's own faults, in instructions that weft moves. The handlers print where
// each fault seems to be.
#include <sys/mman.h>
#include <sys/resource.h>
#include <ucontext.h>

#include <initializer_list>

#include "testing.h"

struct Page {
  int number;
  int (*function)(Page*, int);
};

using Function = int(Page*, int);
extern "C" Function load_first, load_second, load_after_push, call_through, divide_by_zero, illegal,
    breakpoint;

namespace {

constexpr int kCalls = 10;
constexpr size_t kPageSize = 4096;

Page* page = nullptr;
Function* running = nullptr;
char* callers_frame = nullptr;

int called_through(Page*, int number) { return number + 100; }

greg_t& report(int signal_number, const siginfo_t* info, void* context) {
  greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  auto start = reinterpret_cast<greg_t>(running);
  auto base = signal_number == SIGSEGV   ? reinterpret_cast<greg_t>(page)
              : signal_number == SIGTRAP ? 0
                                         : start;
  printf("signal %d, code %d, at +%lld, address +%lld, stack %lld, rsi %lld\n", signal_number, info->si_code,
         registers[REG_RIP] - start, reinterpret_cast<greg_t>(info->si_addr) - base,
         reinterpret_cast<greg_t>(callers_frame) - registers[REG_RSP], registers[REG_RSI]);
  return registers[REG_RIP];
}

void retry(int signal_number, siginfo_t* info, void* context) {
  report(signal_number, info, context);
  REQUIRE(mprotect(page, kPageSize, PROT_READ) == 0);
}

void skip_two_bytes(int signal_number, siginfo_t* info, void* context) {
  report(signal_number, info, context) += 2;
}

void go_on(int signal_number, siginfo_t* info, void* context) { report(signal_number, info, context); }

void throw_out(int signal_number, siginfo_t* info, void* context) {
  report(signal_number, info, context);
  throw signal_number;
}

PROBED void call_repeatedly(Function* function) {
  running = function;
  callers_frame = static_cast<char*>(__builtin_frame_address(0));
  for (int number = 1; number <= kCalls; number++) {
    REQUIRE(mprotect(page, kPageSize, PROT_NONE) == 0);
    try {
      printf("%d\n", function(page, number));
    } catch (int signal_number) {
      printf("caught %d\n", signal_number);
    }
  }
}

void load_with(void (*handler)(int, siginfo_t*, void*)) {
  handle(SIGSEGV, handler, SA_NODEFER);
  for (Function* function : {load_first, load_second, load_after_push, call_through})
    call_repeatedly(function);
}

void resumed() { load_with(retry); }
void thrown() { load_with(throw_out); }

void skipped() {
  handle(SIGSEGV, skip_two_bytes, 0);
  handle(SIGFPE, skip_two_bytes, 0);
  handle(SIGILL, skip_two_bytes, 0);
  handle(SIGTRAP, go_on, 0);
  for (Function* function : {load_second, divide_by_zero, illegal, breakpoint}) call_repeatedly(function);
}

void fatal() { call_repeatedly(load_second); }
void fatal_breakpoint() { call_repeatedly(breakpoint); }

}  // namespace

int main(int, char** argv) {
  const rlimit no_core_file{};
  setrlimit(RLIMIT_CORE, &no_core_file);
  page = static_cast<Page*>(mmap(nullptr, kPageSize, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  *page = {1000, called_through};
  const variant variants[] = {VARIANT(resumed), VARIANT(thrown), VARIANT(skipped), VARIANT(fatal),
                              VARIANT(fatal_breakpoint)};
  return RUN_VARIANT(argv, variants);
}
