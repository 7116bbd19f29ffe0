#include "features/stacks/deadlocks.h"

#include <algorithm>
#include <thread>

#include "process/thread_stat.h"

namespace weft::thread_stacks {
namespace {

using threads::Wait;

// Any thread of a process can end it, or give up its lock on a file.
std::optional<pid_t> thread_awaited(const std::optional<Wait>& wait) {
  if (!wait || !wait->holder || wait->has_timeout || wait->has_holder_ended) return std::nullopt;
  const bool is_process = wait->kind == Wait::Kind::file_lock || wait->kind == Wait::Kind::child;
  return is_process && process::list_threads(*wait->holder).size() != 1 ? std::nullopt : wait->holder;
}

// The threads were looked at one after another. They are all blocked at once only if none of them has run
// while each was seen to wait for the next.
bool stands_still(std::span<ThreadNow* const> cycle, threads::Reader& reader, threads::WaitNamer& namer) {
  std::vector<std::optional<process::ThreadTimes>> before;
  for (const ThreadNow* it : cycle) before.push_back(process::read_thread_times(it->look.tid));
  for (const ThreadNow* it : cycle) {
    const auto slept_in = threads::call_slept_in(it->look);
    if (!slept_in || slept_in->first != it->look.call ||
        namer.wait_of(it->look, reader.code_of(it->look.pid)).holder != it->wait->holder)
      return false;
  }
  return std::ranges::equal(cycle, before, {},
                            [](const ThreadNow* it) { return process::read_thread_times(it->look.tid); });
}

// A thread that was stopped takes a moment to go back to sleep.
bool is_deadlock(std::span<ThreadNow* const> cycle, threads::Reader& reader, threads::WaitNamer& namer) {
  constexpr int kMostLooks = 40;
  for (int look = 0; look < kMostLooks; look++) {
    if (stands_still(cycle, reader, namer)) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return false;
}

}  // namespace

void find_deadlocks(std::span<ThreadNow> all, threads::Reader& reader, threads::WaitNamer& namer) {
  std::map<pid_t, ThreadNow*> unvisited;
  for (ThreadNow& it : all) unvisited[it.look.tid] = &it;
  size_t cycles = 0;
  for (const ThreadNow& start : all) {
    std::vector<ThreadNow*> path;
    std::optional<pid_t> next = start.look.tid;
    for (; next && unvisited.contains(*next); next = thread_awaited(path.back()->wait))
      path.push_back(unvisited.extract(*next).mapped());
    const std::span<ThreadNow* const> cycle(
        std::ranges::find_if(path, [&](const ThreadNow* it) { return it->look.tid == next; }), path.end());
    if (cycle.empty() || !is_deadlock(cycle, reader, namer)) continue;
    cycles++;
    for (ThreadNow* it : cycle) it->cycle = cycles;
  }
}

}  // namespace weft::thread_stacks
