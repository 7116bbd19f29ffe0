#include "recipes/calls/open_calls.h"

#include <sys/ucontext.h>

#include <algorithm>

#include "process/memory.h"

namespace weft::recipes::calls {
namespace {

using recording::LoadedImage;
using symbols::UnwindRow;

constexpr uint64_t kWordSize = 8;
// A corrupt stack may lead in a circle.
constexpr size_t kMostUnwindSteps = size_t{4} * layout::kMaxSeedFrames;

// Unlike a profiler's unwinder, this one is after the places of the return addresses.
class StackWalk {
 public:
  StackWalk(const process::Memory& memory, const layout::Seeding& start)
      : memory_(memory), rbp_(start.rbp), rbx_(start.rbx) {
    return_from(start.key + kWordSize);
  }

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
  uint64_t rbp_;
  uint64_t rbx_;
};

}  // namespace

std::vector<layout::SeedFrame> find_open_calls(const recording::AskingThread& thread,
                                               const layout::Seeding& question, const IdOfEntry& id_of) {
  std::vector<layout::SeedFrame> frames;
  if (question.function != 0) frames.push_back({question.key, question.function});
  const Result<process::Memory> memory = process::Memory::open(process::live_thread_of(thread.pid));
  if (!memory) return frames;

  StackWalk walk(*memory, question);
  for (size_t steps = 0; steps < kMostUnwindSteps && frames.size() < layout::kMaxSeedFrames; steps++) {
    const auto image = std::ranges::find_if(
        thread.images, [&](const LoadedImage* candidate) { return candidate->range.contains(walk.address()); });
    if (image == thread.images.end()) break;
    const symbols::Module& module = (*image)->module();
    const FileAddress address = (*image)->image.bias.to_file(walk.address());
    if (!walk.step(module.unwind_row_at(address))) break;
    const symbols::CodeUnit* unit = module.code_unit_at(address);
    const uint32_t id = unit != nullptr ? id_of(module, unit->range.begin) : 0;
    if (id != 0) frames.push_back({walk.last_key(), id});
  }
  return frames;
}

}  // namespace weft::recipes::calls
