#include "features/calls/open_calls.h"

#include <algorithm>
#include <chrono>
#include <sstream>
#include <thread>

#include "stacks/unwinder.h"

namespace weft::calls {
namespace {

using stacks::Unwinder;

// A corrupt stack may lead in a circle.
constexpr size_t kMostUnwindSteps = size_t{4} * layout::kMaxSeedFrames;
// Threads that have just been stopped need a moment to get back into their system calls.
constexpr int kMostMillisecondsToSettle = 50;

void add_outer_calls(OpenCalls& calls, Unwinder unwinder, const stacks::AddressSpace& space,
                     const IdOfEntry& id_of) {
  for (size_t steps = 0; steps < kMostUnwindSteps && calls.size() < layout::kMaxSeedFrames; steps++) {
    const RuntimeAddress address = unwinder.address();
    const stacks::LoadedImage* loaded = space.image_at(address);
    const std::optional<Unwinder::End> end = unwinder.step(space.rule_at(address));
    // The call is open even if its caller cannot be read.
    if (loaded == nullptr || (end && end != Unwinder::End::unreadable)) return;
    const symbols::CodeUnit* unit = loaded->module().code_unit_at(loaded->image.bias.to_file(address));
    const uint32_t id = unit != nullptr ? id_of(loaded->module(), unit->range.begin) : 0;
    if (id != 0) calls.push_back({unwinder.return_slot(), id});
    if (end) return;
  }
}

// "running"; or the number of a system call, its six arguments, rsp and rip; or, outside one, -1, rsp and
// rip.
std::string read_system_call(pid_t tid) {
  Result<std::string> text = read_file(process::proc_path(tid, "syscall"));
  return text ? std::move(*text) : "";
}

// The kernel shows no other registers, so a function with a frame pointer may end the unwinding.
std::optional<Unwinder> unwind_from_system_call(const process::Memory& memory, const std::string& text) {
  std::istringstream words(text);
  std::array<uint64_t, 9> numbers{};
  for (uint64_t& number : numbers) words >> std::hex >> number;
  if (!words) return std::nullopt;
  return Unwinder(memory, {.rsp = numbers[7], .rip = numbers[8] - 1});
}

}  // namespace

OpenCalls find_open_calls(const recording::ProbedProcess& process, const layout::Seeding& question,
                          const IdOfEntry& id_of) {
  OpenCalls calls;
  if (question.function != 0) calls.push_back({question.key, question.function});
  const Result<process::Memory> memory = process::Memory::open(process::live_thread_of(process.pid));
  if (!memory) return calls;
  Unwinder unwinder(*memory, {.rbx = question.rbx, .rbp = question.rbp, .rsp = question.key});
  if (!unwinder.step(stacks::kJustCalled)) add_outer_calls(calls, unwinder, process.space, id_of);
  return calls;
}

std::map<int32_t, OpenCalls> find_waiting_calls(const recording::ProbedProcess& process,
                                                const IdOfEntry& id_of) {
  std::map<int32_t, OpenCalls> found;
  const Result<process::Memory> memory = process::Memory::open(process::live_thread_of(process.pid));
  const auto is_done_with = [&](pid_t tid) {
    const std::string before = read_system_call(tid);
    const std::optional<Unwinder> unwinder = unwind_from_system_call(*memory, before);
    if (!unwinder) return !before.starts_with("running");
    OpenCalls calls;
    add_outer_calls(calls, *unwinder, process.space, id_of);
    if (read_system_call(tid) != before) return false;
    found[tid] = std::move(calls);
    return true;
  };
  std::vector<pid_t> threads = memory ? process::list_threads(process.pid) : std::vector<pid_t>();
  for (int round = 0; round < kMostMillisecondsToSettle && !threads.empty(); round++) {
    std::this_thread::sleep_for(std::chrono::milliseconds(round == 0 ? 0 : 1));
    std::erase_if(threads, is_done_with);
  }
  return found;
}

}  // namespace weft::calls
