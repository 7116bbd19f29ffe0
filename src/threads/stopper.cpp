#include "threads/stopper.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "process/access.h"
#include "process/call_deadlines.h"
#include "process/lingering.h"
#include "process/longest_pause.h"
#include "process/partial_tracer.h"
#include "process/proc_files.h"
#include "process/signal_bursts.h"
#include "process/thread_stat.h"
#include "process/tracer_process.h"

namespace weft::threads {
namespace {

struct Question {
  uint64_t round = 0;
  Stopper::Request request;
  uint64_t turns = 0;  // on a CPU, when it is interrupted
};

// The copy of the stack follows.
struct Reply {
  uint64_t round = 0;
  pid_t tid = 0;
  bool has_stopped = false;
  bool is_32_bit = false;
  stacks::Unwinder::Registers registers;
  uint64_t thread_pointer = 0;
  uint64_t size = 0;
  std::optional<process::SystemCall> woken_call;
  bool was_queued = false;
};

size_t read_stack(pid_t tid, uint64_t start, std::span<uint8_t> buffer) {
  const iovec here{buffer.data(), buffer.size()};
  const iovec there{reinterpret_cast<void*>(start), buffer.size()};  // NOLINT(performance-no-int-to-ptr)
  return static_cast<size_t>(std::max<ssize_t>(process_vm_readv(tid, &here, 1, &there, 1, 0), 0));
}

// It answers the stops so far before it asks for the next, so that no thread waits behind many others.
class StoppingProcess {
 public:
  [[noreturn]] void run() {
    while (true) {
      tracer_.answer_stops([this](process::Thread& stopped) { on_stop(stopped); });
      send_pending();
      Question question;
      const ssize_t count = recv(0, &question, sizeof question, MSG_DONTWAIT | MSG_PEEK);
      if (count == 0 || (count < 0 && errno != EAGAIN)) break;
      if (count == sizeof question && recv(0, &question, sizeof question, MSG_DONTWAIT) == count) {
        take(question);
      } else {
        const auto events = static_cast<short>(pending_.empty() ? POLLIN : POLLIN | POLLOUT);
        waiter_.sleep({0, events}, process::wake_overdue_calls());
      }
    }
    tracer_.forget_lost();
    process::linger(std::move(tracer_.threads()), waiter_);
    _exit(0);
  }

 private:
  void take(Question question) {
    const pid_t pid = question.request.pid;
    const pid_t tid = question.request.tid;
    if (std::exchange(round_, question.round) != question.round) {
      guarded_.clear();
      tracer_.forget_lost();
    }
    // An ignored signal that comes during the stop would wake another thread, and change its call.
    if (!guarded_.contains(pid) && process::draws_signals(pid, tid)) {
      guarded_.insert(pid);
      for (const pid_t other : process::list_threads(pid)) {
        if (other != tid && !tracer_.is_bystander(other)) tracer_.add_bystander_if_fragile(other, pid);
      }
    }
    question.turns = process::read_thread_times(tid).value_or(process::ThreadTimes{}).turns;
    interrupt(pid, tid) ? void(wanted_[tid] = question) : queue({question.round, tid});
  }

  bool interrupt(pid_t pid, pid_t tid) {
    if (tracer_.interrupt(tid, pid)) return true;
    if (!tracer_.threads().contains(tid) && process::is_lingering(process::tracer_of(tid))) {
      for (const process::Thread& taken : process::seize_or_take_over(tid, pid, PTRACE_O_TRACESYSGOOD))
        tracer_.threads().insert_or_assign(taken.tid, taken);
    }
    const auto traced = tracer_.threads().find(tid);
    if (traced == tracer_.threads().end()) return false;
    if (!traced->second.is_interrupted()) traced->second.interrupt();
    return true;
  }

  void on_stop(process::Thread& thread) {
    const auto wanted = wanted_.extract(thread.tid);
    if (!wanted) return;
    const Stopper::Request& request = wanted.mapped().request;
    process::Registers now = thread.registers();
    thread.leave_step(now);
    uint64_t size = std::min<uint64_t>(request.most_bytes, stack_.size());
    if (request.stack.contains(RuntimeAddress(now.rsp)))
      size = std::min<uint64_t>(size, request.stack.end.value - now.rsp);
    size = read_stack(thread.tid, now.rsp, std::span(stack_).first(size));
    const int64_t result = thread.call_result();
    const bool was_woken = process::is_in_system_call(now) &&
                           (thread.is_restarting() || process::is_restart_code(result) || result == -EINTR);
    queue(
        {wanted.mapped().round,
         thread.tid,
         true,
         now.cs == kCodeSegment32,
         {now.rbx, now.rbp, now.rsp, now.rip},
         now.fs_base,
         size,
         was_woken ? std::optional(process::SystemCall::shown_by(thread.pid, thread.tid, now)) : std::nullopt,
         process::comes_from_wait(thread.tid, now.orig_rax, wanted.mapped().turns)});
    pending_.append(as_text(ByteView(stack_).first(size)));
  }

  void queue(const Reply& reply) { pending_.append(as_text(bytes_of(reply))); }

  void send_pending() {
    if (pending_.empty()) return;
    const ssize_t sent = send(0, pending_.data(), pending_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent >= 0 || errno != EAGAIN)
      pending_.erase(0, sent >= 0 ? static_cast<size_t>(sent) : pending_.size());
  }

  process::Waiter waiter_;
  process::PartialTracer tracer_{waiter_};
  std::map<pid_t, Question> wanted_;
  std::set<pid_t> guarded_;  // the processes that have got their bystanders in this round
  uint64_t round_ = 0;
  Bytes stack_ = Bytes(kMostStackBytes);
  std::string pending_;
};

}  // namespace

Bytes copy_stack(pid_t tid, uint64_t start, uint64_t size) {
  Bytes copy(size);
  copy.resize(read_stack(tid, start, copy));
  return copy;
}

Result<std::unique_ptr<Stopper>> Stopper::start() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return system_error("socketpair");
  Descriptor ours(ends[0]);
  const Descriptor theirs(ends[1]);
  process::start_timing_pauses();
  const pid_t tracer = fork();
  if (tracer < 0) return system_error("fork");
  if (tracer != 0) return std::make_unique<Stopper>(tracer, std::move(ours));
  process::isolate_tracer_process(theirs.get());
  StoppingProcess().run();
}

Stopper::~Stopper() {
  shutdown(socket_.get(), SHUT_RDWR);
  process::await_exit_or_lingering(tracer_);
}

std::map<pid_t, Stopper::Copy> Stopper::copy(std::span<const Request> requests, int patience_ms) {
  // So few are asked for at once that their copies cannot pile up.
  constexpr size_t kMostUnanswered = 64;
  std::map<pid_t, Copy> copies;
  round_++;
  for (size_t asked = 0, answered = 0; answered < requests.size();) {
    for (; asked < requests.size() && asked - answered < kMostUnanswered; asked++) {
      const Question question{round_, requests[asked]};
      send(socket_.get(), &question, sizeof question, MSG_NOSIGNAL);
    }
    if (pollfd ready{socket_.get(), POLLIN, 0}; poll(&ready, 1, patience_ms) == 0) {
      answered = asked;
      continue;
    }
    Reply reply;
    const Result<size_t> size = read_fully(socket_.get(), {reinterpret_cast<uint8_t*>(&reply), sizeof reply});
    if (!size || *size != sizeof reply) break;
    Bytes stack(reply.size);
    if (!read_fully(socket_.get(), stack)) break;
    if (reply.round != round_) continue;
    answered = std::min(answered + 1, asked);
    if (reply.has_stopped)
      copies[reply.tid] = {reply.registers,  reply.thread_pointer, reply.is_32_bit,
                           std::move(stack), reply.woken_call,     reply.was_queued};
  }
  return copies;
}

}  // namespace weft::threads
