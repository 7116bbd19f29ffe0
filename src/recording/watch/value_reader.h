// Reads a watched variable right after each write, by a BPF program on the watchpoint.
#pragma once

#include <span>

#include "kernel/bpf_ring.h"
#include "kernel/perf/event_set.h"
#include "recording/watch/hit.h"

namespace weft::recording {

class ValueReader {
 public:
  // It fails without the rights to use BPF.
  static Result<ValueReader> attach(std::span<const kernel::OpenEvent> events, RuntimeAddress address,
                                    uint8_t size);

  // The hits lack their threads.
  void read(std::vector<WatchHit>& hits);

 private:
  ValueReader(Descriptor map, kernel::BpfRing ring) : map_(std::move(map)), ring_(std::move(ring)) {}

  Descriptor map_;
  kernel::BpfRing ring_;
};

}  // namespace weft::recording
