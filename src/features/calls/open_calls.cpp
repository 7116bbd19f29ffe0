#include "features/calls/open_calls.h"

#include <sys/ucontext.h>

#include <algorithm>
#include <chrono>
#include <sstream>
#include <thread>

#include "process/memory.h"
#include "symbols/stack_rules.h"

namespace weft::calls {
namespace {

using recording::LoadedImage;
using symbols::UnwindRow;

constexpr uint64_t kWordSize = 8;
// A corrupt stack may lead in a circle.
constexpr size_t kMostUnwindSteps = size_t{4} * layout::kMaxSeedFrames;
// Threads that have just been stopped need a moment to get back into their system calls.
constexpr int kMostMillisecondsToSettle = 50;

// Unlike a profiler's unwinder, this one is after the places of the return addresses.
class StackWalk {
 public:
  StackWalk(const process::Memory& memory, const layout::Seeding& start)
      : memory_(memory), rbp_(start.rbp), rbx_(start.rbx) {
    return_from(start.key + kWordSize);
  }

  // The kernel shows no other registers, so a function with a frame pointer may end the walk.
  StackWalk(const process::Memory& memory, uint64_t rsp, uint64_t after_system_call)
      : memory_(memory), address_(after_system_call - 1), rsp_(rsp) {}

  // In the instruction that the frame is at.
  [[nodiscard]] RuntimeAddress address() const { return RuntimeAddress(address_); }
  [[nodiscard]] uint64_t last_key() const { return rsp_ - kWordSize; }

  bool step(const UnwindRow& row) {
    if (row.base == UnwindRow::Base::signal_frame) return leave_signal_handler();
    const std::optional<uint64_t> frame = frame_address(row);
    if (!frame) return false;
    if (row.base == UnwindRow::Base::rbp_indirect) {
      rbp_ = word_at(rbp_);
    } else if (row.saved_rbp != 0) {
      rbp_ = word_at(*frame, row.saved_rbp);
    }
    if (row.saved_rbx != 0) rbx_ = word_at(*frame, row.saved_rbx);
    return_from(*frame);
    return true;
  }

 private:
  [[nodiscard]] uint64_t word_at(uint64_t base, int64_t offset = 0) const {
    return memory_.read_value<uint64_t>(RuntimeAddress(base + static_cast<uint64_t>(offset))).value_or(0);
  }

  [[nodiscard]] std::optional<uint64_t> frame_address(const UnwindRow& row) const {
    const auto offset = static_cast<uint64_t>(int64_t{row.offset});
    if (row.base == UnwindRow::Base::rsp) return rsp_ + offset;
    if (row.base == UnwindRow::Base::rbp) return rbp_ + offset;
    if (row.base == UnwindRow::Base::rbx) return rbx_ + offset;
    if (row.base == UnwindRow::Base::rbp_indirect) return word_at(rbp_ + offset);
    return std::nullopt;
  }

  void return_from(uint64_t frame) {
    rsp_ = frame;
    address_ = word_at(frame - kWordSize) - 1;
  }

  bool leave_signal_handler() {
    const std::optional<mcontext_t> context =
        memory_.read_value<mcontext_t>(RuntimeAddress(rsp_ + offsetof(ucontext_t, uc_mcontext)));
    if (!context) return false;
    address_ = static_cast<uint64_t>(context->gregs[REG_RIP]);
    rsp_ = static_cast<uint64_t>(context->gregs[REG_RSP]);
    rbp_ = static_cast<uint64_t>(context->gregs[REG_RBP]);
    rbx_ = static_cast<uint64_t>(context->gregs[REG_RBX]);
    return true;
  }

  const process::Memory& memory_;
  uint64_t address_ = 0;
  uint64_t rsp_ = 0;
  uint64_t rbp_ = 0;
  uint64_t rbx_ = 0;
};

void add_outer_calls(OpenCalls& calls, StackWalk walk, const recording::ProbedProcess& process,
                     const IdOfEntry& id_of) {
  for (size_t steps = 0; steps < kMostUnwindSteps && calls.size() < layout::kMaxSeedFrames; steps++) {
    const auto image = std::ranges::find_if(process.images, [&](const LoadedImage* candidate) {
      return candidate->range.contains(walk.address());
    });
    if (image == process.images.end()) break;
    const symbols::Module& module = (*image)->module();
    const FileAddress address = (*image)->image.bias.to_file(walk.address());
    if (!walk.step(symbols::stack_rule_at(module, address))) break;
    const symbols::CodeUnit* unit = module.code_unit_at(address);
    const uint32_t id = unit != nullptr ? id_of(module, unit->range.begin) : 0;
    if (id != 0) calls.push_back({walk.last_key(), id});
  }
}

// "running"; or the number of a system call, its six arguments, rsp and rip; or, outside one, -1, rsp and
// rip.
std::string read_system_call(pid_t tid) {
  Result<std::string> text = read_file(process::proc_path(tid, "syscall"));
  return text ? std::move(*text) : "";
}

std::optional<StackWalk> walk_from_system_call(const process::Memory& memory, const std::string& text) {
  std::istringstream words(text);
  std::array<uint64_t, 9> numbers{};
  for (uint64_t& number : numbers) words >> std::hex >> number;
  if (!words) return std::nullopt;
  return StackWalk(memory, numbers[7], numbers[8]);
}

}  // namespace

OpenCalls find_open_calls(const recording::ProbedProcess& process, const layout::Seeding& question,
                          const IdOfEntry& id_of) {
  OpenCalls calls;
  if (question.function != 0) calls.push_back({question.key, question.function});
  if (const Result<process::Memory> memory = process::Memory::open(process::live_thread_of(process.pid)))
    add_outer_calls(calls, StackWalk(*memory, question), process, id_of);
  return calls;
}

std::map<int32_t, OpenCalls> find_waiting_calls(const recording::ProbedProcess& process,
                                                const IdOfEntry& id_of) {
  std::map<int32_t, OpenCalls> found;
  const Result<process::Memory> memory = process::Memory::open(process::live_thread_of(process.pid));
  const auto is_done_with = [&](pid_t tid) {
    const std::string before = read_system_call(tid);
    const std::optional<StackWalk> walk = walk_from_system_call(*memory, before);
    if (!walk) return !before.starts_with("running");
    OpenCalls calls;
    add_outer_calls(calls, *walk, process, id_of);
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
