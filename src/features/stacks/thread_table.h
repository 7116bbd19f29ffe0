// The table `thread_stack`, and its text.
#pragma once

#include "features/stacks/snapshot.h"
#include "outputs/view.h"

namespace weft::thread_stacks {

enum ThreadColumn : uint8_t {
  kPid,
  kTid,
  kName,
  kState,
  kSyscall,
  kFrames,
  kThreads,
  kDeadlocked,
  kCycle,
  kWaitKind,
  kWaitText,
  kValuesText,
  kHolder,
};

// The threads that explain a hang come first.
trace::Table thread_table(std::vector<ThreadNow> all, const Request& request, threads::Reader& reader);
std::unique_ptr<outputs::View> make_view();

}  // namespace weft::thread_stacks
