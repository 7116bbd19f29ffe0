#include "capture/capture.h"

#include "error/catalogue.h"

namespace weft::capture {

Result<std::unique_ptr<Capture>> choose_capture(const kernel::SourceContext& context, bool use_ptrace,
                                                const CaptureMaker& with_bpf,
                                                const CaptureMaker& with_ptrace) {
  if (use_ptrace) return !context.all_processes ? with_ptrace() : error("syscalls.ptrace_needs_process");
  Result<std::unique_ptr<Capture>> fast = with_bpf();
  if (fast || context.all_processes || !kernel::means_no_bpf(fast.error())) return fast;
  std::unique_ptr<Capture> slow = WEFT_TRY(with_ptrace());
  context.notify(error("syscalls.using_ptrace", {{"reason", message_of(fast.error())}}));
  return slow;
}

}  // namespace weft::capture
