// The two ways to capture system calls.
#pragma once

#include <functional>
#include <memory>

#include "capture/bpf/syscall_capture.h"
#include "kernel/source.h"

namespace weft::capture {

// A call that has taken this long is reported as waiting.
constexpr uint64_t kLongCallNs = 1'000'000'000;
constexpr uint64_t kDefaultCaptureBuffer = 16 << 20;

class Capture {
 public:
  using Visitor = std::function<void(const weft_call_head& head, ByteView data)>;

  virtual ~Capture() = default;

  // As for a kernel::Source. After `stop`, it also gives the calls that are unfinished.
  virtual kernel::Source::Progress read(const Visitor& visit) = 0;
  virtual void stop() = 0;
  // Of those that the process filter does not tell of.
  [[nodiscard]] virtual bool has_process(int32_t /*pid*/) const { return false; }
  // As for a kernel::Source.
  virtual Result<void> add_process(int32_t /*pid*/) { return {}; }
  [[nodiscard]] virtual bool is_following() const { return false; }
  // Those that the process filter does not count.
  [[nodiscard]] virtual uint64_t children_left_out() const { return 0; }
  virtual void add_losses(trace::KernelTotals& totals) const = 0;
};

// Runs in the stepper's process for each call that returns, while its thread is held. Bytes that it gives are
// sent as the call's data. `is_launching`: the command has yet to be executed.
using ExitHook = std::function<Bytes(const weft_call_head& call, bool is_launching)>;

// Both have begun to capture when they return.
Result<std::unique_ptr<Capture>> capture_with_bpf(const weft_capture_plan& plan,
                                                  const kernel::SourceContext& context);
Result<std::unique_ptr<Capture>> capture_with_ptrace(const weft_capture_plan& plan,
                                                     const kernel::SourceContext& context,
                                                     bool wait_when_full, const ExitHook& at_exit = {});

using CaptureMaker = std::function<Result<std::unique_ptr<Capture>>()>;
// BPF, unless ptrace is asked for or BPF is not to be had.
Result<std::unique_ptr<Capture>> choose_capture(const kernel::SourceContext& context, bool use_ptrace,
                                                const CaptureMaker& with_bpf,
                                                const CaptureMaker& with_ptrace);

}  // namespace weft::capture
