#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>

#include "capture/capture.h"
#include "capture/stepper.h"
#include "kernel/seizing.h"
#include "process/access.h"
#include "process/lingering.h"
#include "process/longest_pause.h"

namespace weft::capture {
namespace {

constexpr size_t kReadSize = 256 << 10;

class PtraceCapture final : public Capture {
 public:
  PtraceCapture(pid_t stepper, Descriptor socket, Mapping state, const kernel::SourceContext& context)
      : stepper_(stepper),
        socket_(std::move(socket)),
        state_(std::move(state)),
        follows_(context.follow),
        notify_(context.notify) {}
  PtraceCapture(const PtraceCapture&) = delete;
  PtraceCapture& operator=(const PtraceCapture&) = delete;
  ~PtraceCapture() override {
    socket_ = Descriptor();
    process::await_exit_or_lingering(stepper_);
  }

  Result<void> await_attaching(std::span<const int32_t> pids, const kernel::SourceContext& context) {
    for (const int32_t pid : pids) {
      std::array<uint8_t, sizeof(int)> answer{};
      const bool has_answered = WEFT_TRY(read_fully(socket_.get(), answer)) == answer.size();
      if (!has_answered || read_at<int>(answer, 0) != 0)
        WEFT_TRY(context.leave_out(pid, process::explain_refusal(pid)));
    }
    return {};
  }

  [[nodiscard]] bool has_process(int32_t pid) const override { return process::tracer_of(pid) == stepper_; }

  Result<void> add_process(int32_t pid) override {
    if (has_process(pid)) return {};
    WEFT_TRY(process::check_can_seize(pid));
    if (send(socket_.get(), &pid, sizeof pid, MSG_NOSIGNAL) < 0) return system_error("send");
    return {};
  }

  kernel::Source::Progress read(const Visitor& visit) override {
    if (const int32_t pid = std::atomic_ref(state().privileged_process).exchange(0); pid != 0)
      notify_(error("target.privileged_child", {{"pid", pid}}));
    if (const int32_t pid = std::atomic_ref(state().self_tracing_process).exchange(0); pid != 0)
      notify_(error("syscalls.left_for_other_tracer", {{"pid", pid}}));
    const uint64_t sent_until_ns = std::atomic_ref(state().complete_until_ns).load();
    const ssize_t count = recv(socket_.get(), received_.data() + held_, received_.size() - held_,
                               is_stopped_ ? 0 : MSG_DONTWAIT);
    if (count <= 0) {
      complete_until_ns_ = count == 0 ? monotonic_ns() : sent_until_ns;
      return {complete_until_ns_, count < 0 && errno == EINTR};
    }
    ByteView rest(received_.data(), held_ + static_cast<size_t>(count));
    while (const auto head = read_at<weft_call_head>(rest, 0)) {
      const std::optional<ByteView> data = slice(rest, sizeof *head, head->data_size);
      if (!data) break;
      visit(*head, *data);
      complete_until_ns_ = head->time_ns;
      rest = rest.subspan(sizeof *head + data->size());
    }
    held_ = rest.size();
    std::memmove(received_.data(), rest.data(), held_);
    return {complete_until_ns_, true};
  }

  void stop() override {
    shutdown(socket_.get(), SHUT_WR);
    is_stopped_ = true;
  }

  [[nodiscard]] bool is_following() const override {
    siginfo_t end{};
    waitid(P_PID, static_cast<id_t>(stepper_), &end, WEXITED | WNOHANG | WNOWAIT);
    return follows_ && end.si_pid == 0;
  }

  [[nodiscard]] uint64_t children_left_out() const override { return state().children_left_out; }
  void add_losses(trace::KernelTotals& totals) const override { totals.lost_ring_full = state().lost; }

 private:
  [[nodiscard]] StepperState& state() const { return state_.as<StepperState>(); }

  pid_t stepper_;
  Descriptor socket_;
  Mapping state_;
  bool follows_;
  std::function<void(const Error&)> notify_;
  bool is_stopped_ = false;
  Bytes received_ = Bytes(kReadSize);
  size_t held_ = 0;
  uint64_t complete_until_ns_ = 0;
};

Result<Mapping> shared_page() {
  const Descriptor file(memfd_create("weft-stepper", MFD_CLOEXEC));
  if (!file || ftruncate(file.get(), kPageSize) != 0) return system_error("memfd_create");
  return Mapping::shared(file.get(), 0, kPageSize);
}

}  // namespace

Result<std::unique_ptr<Capture>> capture_with_ptrace(const weft_capture_plan& plan,
                                                     const kernel::SourceContext& context,
                                                     bool wait_when_full, const ExitHook& at_exit) {
  Mapping state = WEFT_TRY(shared_page());
  const std::vector<int32_t> pids =
      context.is_launched ? context.pids : WEFT_TRY(kernel::processes_to_seize(context));
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return system_error("socketpair");
  Descriptor ours(ends[0]);
  Descriptor theirs(ends[1]);
  process::start_timing_pauses();
  const pid_t stepper = fork();
  if (stepper < 0) return system_error("fork");
  if (stepper == 0) {
    run_stepper(plan,
                {pids, context.selection, context.is_launched, wait_when_full,
                 context.buffer_size.value_or(kDefaultCaptureBuffer), at_exit},
                theirs.get(), state.as<StepperState>());
  }
  theirs = Descriptor();
  auto capture = std::make_unique<PtraceCapture>(stepper, std::move(ours), std::move(state), context);
  WEFT_TRY(capture->await_attaching(pids, context));
  return capture;
}

}  // namespace weft::capture
