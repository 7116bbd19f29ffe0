#include "process/signal_frames.h"

#include <ucontext.h>

#include <algorithm>

namespace weft::process {
namespace {

// For each Register, its index in a ucontext_t.
constexpr std::array<int, 16> kContextIndex = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                                               REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                               REG_R12, REG_R13, REG_R14, REG_R15};

// The part of a ucontext_t that the kernel and the C library agree on.
struct Context {
  uint64_t flags;
  uint64_t link;
  stack_t alternate_stack;
  std::array<uint64_t, NGREG> registers;
  uint64_t vector_state;
};
static_assert(offsetof(Context, registers) == offsetof(ucontext_t, uc_mcontext));

constexpr uint64_t kChunkSize = 32 << 10;
constexpr uint64_t kLongestStack = 256 << 20;
constexpr uint64_t kLongestFiberStack = 1 << 20;
constexpr size_t kMostStacks = 8;

bool is_signal_frame(const Context& context, uint64_t address) {
  return context.flags <= 7 && context.link == 0 &&
         (context.registers[REG_CSGSFS] & 0xffff) == kCodeSegment64 && context.vector_state % 64 == 0 &&
         context.vector_state - address < 1024;
}

// A thread's stack ends at its thread block, and the main one where its mapping does, above everything
// else. An alternate stack or a fiber's may lie in a heap of any size.
RuntimeAddress search_end(RuntimeAddress start, const Registers& registers,
                          std::span<const RuntimeRange> avoided) {
  const RuntimeAddress thread_block(registers.fs_base);
  RuntimeAddress end = start > thread_block                   ? start + kLongestStack
                       : thread_block - start < kLongestStack ? thread_block
                                                              : start + kLongestFiberStack;
  for (const RuntimeRange range : avoided) {
    if (range.begin >= start) end = std::min(end, range.begin);
  }
  return end;
}

// Returns the range that it covered.
RuntimeRange search(pid_t task, const Memory& memory, RuntimeRange stack, std::vector<SignalFrame>& frames) {
  Bytes buffer(kChunkSize + sizeof(Context));
  RuntimeAddress chunk(round_down(stack.begin.value, 16));
  for (; chunk < stack.end; chunk = chunk + kChunkSize) {
    const size_t size = memory.read_permitted(
        task, chunk, std::span(buffer).first(std::min(buffer.size(), stack.end - chunk)));
    for (size_t offset = 0; offset < kChunkSize && offset + sizeof(Context) <= size; offset += 16) {
      if (read_at<uint16_t>(buffer, offset + offsetof(Context, registers) + REG_CSGSFS * 8) != kCodeSegment64)
        continue;
      const Context context = *read_at<Context>(buffer, offset);
      if (!is_signal_frame(context, chunk.value + offset)) continue;
      SignalFrame& frame = frames.emplace_back(SignalFrame{chunk + offset});
      frame.registers.rip = context.registers[REG_RIP];
      for (uint8_t number = 0; const int index : kContextIndex) {
        register_in(frame.registers, Register{number++}) = context.registers[static_cast<size_t>(index)];
      }
    }
    if (size < buffer.size()) return {stack.begin, chunk + size};
  }
  return stack;
}

}  // namespace

std::vector<SignalFrame> find_signal_frames(pid_t tid, const Registers& registers, const Memory& memory,
                                            std::span<const RuntimeRange> avoided) {
  std::vector<SignalFrame> frames;
  std::vector<RuntimeRange> searched;
  const auto search_from = [&](RuntimeAddress start) {
    if (searched.size() == kMostStacks) return;
    if (std::ranges::any_of(searched, [&](RuntimeRange range) { return range.contains(start); })) return;
    RuntimeAddress end = search_end(start, registers, avoided);
    for (const RuntimeRange range : searched) {
      if (range.begin > start) end = std::min(end, range.begin);
    }
    searched.push_back(search(tid, memory, {start, end}, frames));
  };
  search_from(RuntimeAddress(registers.rsp));
  // NOLINTNEXTLINE(modernize-loop-convert): the list grows meanwhile.
  for (size_t index = 0; index < frames.size(); index++)
    search_from(RuntimeAddress(frames[index].registers.rsp));
  return frames;
}

Result<void> write_signal_frame(const Memory& memory, SignalFrame frame) {
  std::array<uint64_t, REG_RIP + 1> saved{};
  saved[REG_RIP] = frame.registers.rip;
  for (uint8_t number = 0; const int index : kContextIndex) {
    saved.at(static_cast<size_t>(index)) = register_in(frame.registers, Register{number++});
  }
  return memory.write(frame.context + offsetof(Context, registers), bytes_of(saved));
}

}  // namespace weft::process
