#include "process/longest_pause.h"

#include <sys/mman.h>

#include <atomic>

namespace weft::process {
namespace {

uint64_t* shared_longest_ns = nullptr;

}  // namespace

void start_timing_pauses() {
  if (shared_longest_ns != nullptr) return;
  void* page = mmap(nullptr, sizeof(uint64_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (page != MAP_FAILED) shared_longest_ns = static_cast<uint64_t*>(page);
}

void note_pause(uint64_t nanoseconds) {
  if (shared_longest_ns == nullptr) return;
  const std::atomic_ref longest(*shared_longest_ns);
  for (uint64_t seen = longest; seen < nanoseconds && !longest.compare_exchange_weak(seen, nanoseconds);) {
  }
}

uint64_t longest_pause_ns() {
  return shared_longest_ns != nullptr ? std::atomic_ref(*shared_longest_ns).load() : 0;
}

}  // namespace weft::process
