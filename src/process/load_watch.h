// Suspends the loads that only ever fault, and tries their addresses for them: see layout/watched_load.h.
#pragma once

#include <bitset>
#include <map>

#include "layout/shared_header.h"
#include "process/code_map.h"
#include "process/memory.h"
#include "process/system_call.h"

namespace weft::process {

class LoadWatch {
 public:
  struct Fault {
    pid_t tid = 0;
    Registers registers{};
    RuntimeAddress address;
  };

  void note_fault(const Fault& fault, const CodeMap& code, layout::SharedHeader& header,
                  const Memory& memory);
  // Lets those go on that would succeed, and stops watching those that have been quiet.
  void review(layout::SharedHeader& header, const Memory& memory);
  // A forked child has the same switches on, and starts to count afresh.
  void inherit(const LoadWatch& parent, layout::SharedHeader& header);
  // Before their code is used again.
  void forget_removed(const CodeMap& code);

 private:
  struct Watched {
    uint32_t number = 0;
    pid_t last_thread = 0;
    uint64_t faults = 0;
    uint64_t faults_in_a_row = 0;
    // The most that it has had of attempts without a fault. Those of other threads may be yet to fault.
    uint64_t successes = 0;
    uint64_t last_bad_ns = 0;
  };

  void start_watching(const layout::LoadSwitch& load, layout::SharedHeader& header, const Memory& memory);
  static void note_successes(Watched& watched, layout::WatchedLoad& shared);

  std::map<RuntimeAddress, Watched> watched_;  // by the address of the switch
  std::bitset<layout::kWatchedLoads> numbers_in_use_;
};

}  // namespace weft::process
