#include "process/remainder.h"

#include <linux/aio_abi.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <vector>

#include "base/address.h"
#include "process/seccomp.h"

namespace weft::process {
namespace {

using Work = CallRule::Work;

// The kernel's MAX_RW_COUNT: no call moves more.
constexpr uint64_t kLargestTransfer = 0x7ffff000;
// So many are copied to the thread's stack. A step for the others points into the program's own array.
constexpr size_t kMostPiecesCopied = 4;

// As an iovec.
struct Piece {
  uint64_t address = 0;
  uint64_t size = 0;
};
using Pieces = std::vector<Piece>;

uint64_t flags_of(const SystemCall& call, const CallRule& rule) {
  return rule.flags_argument == 0 ? 0 : static_cast<uint32_t>(call.arguments.at(rule.flags_argument));
}

Pieces pieces_at(const SystemCall& call, uint64_t address, uint64_t count) {
  Pieces pieces(count <= IOV_MAX ? count : 0);
  if (!call.read_bytes(address, {reinterpret_cast<uint8_t*>(pieces.data()), pieces.size() * sizeof(Piece)}))
    pieces.clear();
  return pieces;
}

msghdr message_at(const SystemCall& call, uint64_t address) {
  return call.read<msghdr>(address).value_or(msghdr{});
}

Pieces pieces_of_message(const SystemCall& call, uint64_t address) {
  const msghdr message = message_at(call, address);
  return pieces_at(call, reinterpret_cast<uintptr_t>(message.msg_iov), message.msg_iovlen);
}

Pieces pieces_of(const SystemCall& call, const CallRule& rule) {
  if (rule.work == Work::buffer) return {{call.arguments[1], call.arguments[2]}};
  return rule.work == Work::buffers ? pieces_at(call, call.arguments[1], call.arguments[2])
                                    : pieces_of_message(call, call.arguments[1]);
}

uint64_t size_of(const Pieces& pieces) {
  uint64_t size = 0;
  for (const Piece& piece : pieces) size += std::min(piece.size, kLargestTransfer);
  return std::min(size, kLargestTransfer);
}

// On a stream, sendmmsg counts a message of which it has sent only a part.
struct LastMessage {
  LastMessage(const SystemCall& call, uint64_t count)
      : address(call.arguments[1] + (count - 1) * sizeof(mmsghdr)),
        sent(call.read<uint32_t>(address + offsetof(mmsghdr, msg_len)).value_or(0)) {
    if (call.number == SYS_sendmmsg) is_cut = sent < size_of(pieces_of_message(call, address));
  }

  uint64_t address;
  uint32_t sent;
  bool is_cut = false;
};

uint64_t flags_for_step(const SystemCall& call, const CallRule& rule) {
  return (flags_of(call, rule) & ~uint64_t{MSG_FASTOPEN}) | (rule.receives() ? 0 : MSG_NOSIGNAL);
}

StepList::Step own_step(const SystemCall& call, const CallRule& rule) {
  StepList::Step step{call.number, call.arguments};
  if (rule.flags_argument != 0) step.arguments.at(rule.flags_argument) = flags_for_step(call, rule);
  return step;
}

// The next step follows only if poll has found the socket ready, and nothing else about it.
void add_wait(StepList& steps, const SystemCall& call, const CallRule& rule,
              const std::optional<TimeOut>& time_out) {
  const short events = rule.receives() ? POLLIN : POLLOUT;
  const uint64_t awaited = steps.lend(bytes_of(pollfd{static_cast<int>(call.arguments[0]), events, 0}));
  const uint64_t longest_ms =
      time_out ? std::min<uint64_t>(time_out->length_ns / 1'000'000 + 1, INT_MAX) : UINT64_MAX;
  steps.add({.number = SYS_poll,
             .arguments = {awaited, 1, longest_ms},
             .count_at = awaited + offsetof(pollfd, events),
             .sum_at = awaited,
             .full_count = static_cast<uint32_t>(events | events << 16)});
}

// They end a call by themselves, also if there was no room for them.
bool has_brought_descriptors(const SystemCall& call, bool is_short) {
  const msghdr message = message_at(call, call.arguments[1]);
  if (is_short && (message.msg_flags & MSG_CTRUNC) != 0) return true;
  for (size_t offset = 0; offset < message.msg_controllen;) {
    const auto header =
        call.read<std::array<uint64_t, 2>>(reinterpret_cast<uintptr_t>(message.msg_control) + offset);
    if (!header || (*header)[0] == 0 || (*header)[1] >> 32 == SCM_RIGHTS) return true;
    offset += round_up((*header)[0], sizeof(size_t));
  }
  return false;
}

size_t size_argument_of_copy(const SystemCall& call) { return call.number == SYS_sendfile ? 3 : 4; }
size_t output_argument(const SystemCall& call) {
  return call.number == SYS_splice || call.number == SYS_copy_file_range ? 2 : 0;
}

// The result does not tell: it counts what was submitted, and is no error once there is any completion.
bool ring_is_short(const SystemCall& call, bool saw_cause) {
  const CompletionWait wait = completion_wait_of(call);
  if (wait.completions == 0) return false;
  const auto unread = wait.is_opaque ? std::nullopt : RemoteFile(call, 0).unread_completions();
  return unread ? *unread < wait.completions : saw_cause;
}

}  // namespace

std::optional<Remainder> Remainder::of(const SystemCall& call, const CallRule& rule, int64_t result,
                                       bool saw_cause, ControlRoom room) {
  if (result < (rule.work == Work::ring ? 0 : 1)) return std::nullopt;
  Remainder rest(result, room);
  if (!rest.plan(call, rule, saw_cause)) return std::nullopt;
  rest.keeps_to_own_call_ = has_unknown_filter(call.tid);
  if (rest.avoids_descriptors_ && rest.keeps_to_own_call_) return std::nullopt;
  rest.polls_next_ = rest.polls_first();
  rest.may_have_left_error_ = call.number == SYS_recvmmsg;
  return rest;
}

bool Remainder::plan(const SystemCall& call, const CallRule& rule, bool saw_cause) {
  switch (rule.work) {
    case Work::indivisible:
      return false;
    case Work::messages:
      return plan_messages(call, rule);
    case Work::random_bytes:
      wanted_ = std::min(call.arguments[1], kLargestTransfer);
      return done() < wanted_;
    case Work::events:
      wanted_ = call.arguments[1];
      return done() < wanted_;
    case Work::ring:
      // The kernel does not wait unless it has submitted all.
      return done() == static_cast<uint32_t>(call.arguments[1]) && ring_is_short(call, saw_cause);
    case Work::file_copy:
    case Work::splice: {
      wanted_ = std::min(call.arguments.at(size_argument_of_copy(call)), kLargestTransfer);
      if (done() >= wanted_) return false;
      // These end by themselves when a pipe that they fill is full, or one that they drain is empty.
      const RemoteFile output(call, output_argument(call));
      if (output.is_pipe() || !(saw_cause || output.is_socket()) || !output.blocks()) return false;
      return rule.work != Work::splice || RemoteFile(call, 0).has_unread_bytes();
    }
    default:
      return plan_bytes(call, rule, saw_cause);
  }
}

// Any other transfer is often short by itself, and its rest could block where the call would not have.
bool Remainder::plan_bytes(const SystemCall& call, const CallRule& rule, bool saw_cause) {
  const uint64_t flags = flags_of(call, rule);
  if ((flags & (MSG_DONTWAIT | MSG_OOB | MSG_ERRQUEUE | MSG_ZEROCOPY)) != 0) return false;
  if (rule.receives() && (flags & MSG_WAITALL) == 0 && !saw_cause) return false;
  if ((call.number == SYS_preadv2 || call.number == SYS_pwritev2) && (call.arguments[5] & RWF_NOWAIT) != 0)
    return false;
  wanted_ = size_of(pieces_of(call, rule));
  if (done() >= wanted_) return false;
  const RemoteFile file(call, 0);
  if (file.is_endless()) return true;
  is_stream_socket_ = file.is_stream_socket();
  is_tcp_ = file.is_tcp();
  const bool is_cut = rule.receives() ? plan_receiving(call, rule, file)
                                      : is_stream_socket_ || file.is_pipe() || file.is_terminal();
  return is_cut && file.blocks();
}

bool Remainder::plan_receiving(const SystemCall& call, const CallRule& rule, const RemoteFile& file) {
  if (const std::optional<termios> settings = file.raw_settings()) {
    wanted_ = std::min<uint64_t>(wanted_, settings->c_cc[VMIN]);
    return done() < wanted_;
  }
  if (!is_stream_socket_) return false;
  if (rule.work == Work::message) {
    if (!is_tcp_ && has_brought_descriptors(call, true)) return false;
    const uint64_t control = call.control_room().address;
    if (control != room_.address || call.stack_pointer != room_.stack_pointer) room_ = {};
    knows_room_ = control == room_.address;
    avoids_descriptors_ = !is_tcp_ && !knows_room_;
  }
  const uint64_t flags = flags_of(call, rule);
  peeks_ = (flags & MSG_PEEK) != 0;
  if ((flags & MSG_WAITALL) == 0) wanted_ = std::min(wanted_, file.low_water_mark());
  return done() < wanted_ && (is_tcp_ || !peeks_);
}

bool Remainder::plan_messages(const SystemCall& call, const CallRule& rule) {
  if ((flags_of(call, rule) & (MSG_DONTWAIT | MSG_WAITFORONE | MSG_OOB | MSG_ERRQUEUE)) != 0) return false;
  wanted_ = static_cast<uint32_t>(call.arguments[2]);
  if (!rule.receives()) wanted_ = std::min<uint64_t>(wanted_, IOV_MAX);
  if (done() >= wanted_ && !LastMessage(call, done()).is_cut) return false;
  // The kernel has written back what is left of the time in which recvmmsg takes further messages.
  const auto time_left = call.read<std::array<uint64_t, 2>>(rule.receives() ? call.arguments[4] : 0);
  if (time_left == std::array<uint64_t, 2>{}) return false;
  return RemoteFile(call, 0).blocks();
}

bool Remainder::start_step(const SystemCall& call, const CallRule& rule,
                           const std::optional<TimeOut>& time_out, Registers& registers) {
  StepList steps(call);
  if (polls_next_) add_wait(steps, call, rule, time_out);
  if (!(polls_next_ && avoids_descriptors_)) add_transfer(steps, call, rule);
  const std::optional<StartedStep> started = steps.start(registers, result_, room_);
  if (started) step_ = *started;
  return started.has_value();
}

void Remainder::add_transfer(StepList& steps, const SystemCall& call, const CallRule& rule) {
  StepList::Step step{call.number, call.arguments};
  switch (rule.work) {
    case Work::messages:
      return add_messages(steps, call, rule);
    case Work::random_bytes:
      step.arguments[0] += done();
      step.arguments[1] = wanted_ - done();
      break;
    case Work::events:
      step.arguments[1] -= done();
      step.arguments[2] -= done();
      step.arguments[3] += done() * sizeof(io_event);
      break;
    case Work::ring:
      step.arguments[1] = 0;
      break;
    case Work::file_copy:
    case Work::splice:
      step.arguments.at(size_argument_of_copy(call)) = wanted_ - done();
      break;
    default:
      if (!peeks_) return add_bytes(steps, call, rule);
  }
  steps.add(step);
}

// A send that has moved some bytes raises no SIGPIPE, and only the socket calls can be told so.
bool Remainder::sends_quietly(const CallRule& rule) const {
  return is_stream_socket_ && !rule.receives() && !keeps_to_own_call_;
}

void Remainder::add_bytes(StepList& steps, const SystemCall& call, const CallRule& rule) {
  Span span{call.arguments[1], call.arguments[2], done(), std::min(wanted_ - done(), largest_step_)};
  if (rule.work == Work::message) {
    const msghdr message = message_at(call, call.arguments[1]);
    span.array = reinterpret_cast<uintptr_t>(message.msg_iov);
    span.count = message.msg_iovlen;
  }
  if (rule.work != Work::buffer) return add_pieces(steps, call, rule, span);
  StepList::Step step = own_step(call, rule);
  if (sends_quietly(rule)) step = {SYS_sendto, {call.arguments[0], 0, 0, flags_for_step(call, rule)}};
  step.arguments[1] = call.arguments[1] + done();
  step.arguments[2] = step_size_ = span.most;
  steps.add(step);
}

void Remainder::add_messages(StepList& steps, const SystemCall& call, const CallRule& rule) {
  if (const LastMessage last(call, done()); last.is_cut) {
    const msghdr message = message_at(call, last.address);
    add_pieces(steps, call, rule,
               {reinterpret_cast<uintptr_t>(message.msg_iov), message.msg_iovlen, last.sent, kLargestTransfer,
                last.address + offsetof(mmsghdr, msg_len)});
  }
  StepList::Step step{call.number, call.arguments};
  step.arguments[1] += done() * sizeof(mmsghdr);
  step.arguments[2] = wanted_ - done();
  if (done() < wanted_) steps.add(step);
}

void Remainder::add_pieces(StepList& steps, const SystemCall& call, const CallRule& rule, const Span& span) {
  const Pieces all = pieces_at(call, span.array, span.count);
  Pieces copied;
  size_t next = 0;
  step_size_ = 0;
  for (uint64_t skipped = span.done; next < all.size() && copied.size() < kMostPiecesCopied; next++) {
    const uint64_t offset = std::min(skipped, all[next].size);
    const uint64_t size = std::min(all[next].size - offset, span.most - step_size_);
    skipped -= offset;
    step_size_ += size;
    if (size != 0) copied.push_back({all[next].address + offset, size});
  }
  const auto add = [&](uint64_t array, uint64_t count, uint64_t size) {
    StepList::Step step = step_for_array(steps, call, rule, array, count);
    step.sum_at = span.sum_at;
    step.full_count = static_cast<uint32_t>(size);
    steps.add(step);
  };
  if (copied.empty()) return;
  add(steps.lend({reinterpret_cast<const uint8_t*>(copied.data()), copied.size() * sizeof(Piece)}),
      copied.size(), step_size_);
  // Descriptors that came with those pieces would be overwritten.
  const uint64_t left = size_of(all) - std::min(size_of(all), span.done + step_size_);
  if (left != 0 && step_size_ + left <= span.most && (is_tcp_ || room_.size == 0))
    add(span.array + next * sizeof(Piece), all.size() - next, left);
}

// A send has no ancillary data, which has gone with the first byte.
StepList::Step Remainder::step_for_array(StepList& steps, const SystemCall& call, const CallRule& rule,
                                         uint64_t array, uint64_t count) const {
  StepList::Step step = own_step(call, rule);
  if (sends_quietly(rule)) step = {SYS_sendmsg, {call.arguments[0], 0, flags_for_step(call, rule)}};
  if (rule.work == Work::buffers && !sends_quietly(rule)) {
    step.arguments[1] = array;
    step.arguments[2] = count;
    return step;
  }
  mmsghdr message{};
  message.msg_hdr.msg_iov = reinterpret_cast<iovec*>(array);
  message.msg_hdr.msg_iovlen = count;
  if (knows_room_) {
    message.msg_hdr.msg_control = reinterpret_cast<void*>(room_.address);
    message.msg_hdr.msg_controllen = room_.size;
  }
  step.arguments[1] = steps.lend(bytes_of(message));
  if (rule.work == Work::messages) {
    step.arguments[2] = 1;
    step.count_at = step.arguments[1] + offsetof(mmsghdr, msg_len);
  } else if (knows_room_) {
    step.copy_from = step.arguments[1] + offsetof(msghdr, msg_controllen);
    step.copy_to = call.arguments[1] + offsetof(msghdr, msg_controllen);
    step.copy_size = sizeof(msghdr::msg_controllen) + sizeof(msghdr::msg_flags);
  }
  return step;
}

Remainder::Progress Remainder::take(const SystemCall& call, const CallRule& rule, int64_t result,
                                    bool saw_cause) {
  may_have_left_error_ = call.number == SYS_recvmmsg && result > 0;
  if (result == -EINTR || is_restart_code(result)) return Progress::none;
  if (polls_next_) return take_wait(call, rule, result);
  if (rule.work == Work::ring)
    return result == 0 && ring_is_short(call, saw_cause) ? Progress::none : Progress::finished;
  if (result > 0) return take_count(call, rule, static_cast<uint64_t>(result), saw_cause);
  // The step has used up the connection's error. Without it the program would find a clean end.
  if (is_tcp_ && result < 0 && result != -EAGAIN && result != -EPIPE && result != -EFAULT) result_ = result;
  return Progress::finished;
}

// A TCP call that has moved some bytes leaves an error for the next call, but a step that moves none would
// take it. So the thread sleeps in poll, which takes nothing.
Remainder::Progress Remainder::take_wait(const SystemCall& call, const CallRule& rule, int64_t result) {
  if (result == 0) return Progress::none;
  polls_next_ = false;
  const RemoteFile file(call, 0);
  if (avoids_descriptors_) {
    largest_step_ = file.unread_bytes();
    return largest_step_ == 0 || file.has_unread_descriptors() ? Progress::finished : Progress::none;
  }
  const bool is_over = result < 0 || (file.is_broken() && !(rule.receives() && file.has_unread_bytes()));
  return is_over ? Progress::finished : Progress::none;
}

Remainder::Progress Remainder::take_count(const SystemCall& call, const CallRule& rule, uint64_t count,
                                          bool saw_cause) {
  if (peeks_) {
    result_ = static_cast<int64_t>(count);
    return count < wanted_ && saw_cause ? Progress::none : Progress::finished;
  }
  // After a whole step there may be room for the next, though not enough for poll to say so.
  polls_next_ = polls_first() && (avoids_descriptors_ || count < step_size_);
  result_ += step_.count(call, static_cast<int64_t>(count));
  if (rule.work == Work::messages) return plan_messages(call, rule) ? Progress::some : Progress::finished;
  if (knows_room_ && !is_tcp_ && has_brought_descriptors(call, count < step_size_)) return Progress::finished;
  const bool has_drained_pipe = rule.work == Work::splice && !RemoteFile(call, 0).has_unread_bytes();
  return done() >= wanted_ || has_drained_pipe ? Progress::finished : Progress::some;
}

}  // namespace weft::process
