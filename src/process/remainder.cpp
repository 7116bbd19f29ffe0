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
constexpr uint64_t kRedZone = 128;

// As an iovec.
struct Piece {
  uint64_t address = 0;
  uint64_t size = 0;
};
using Pieces = std::vector<Piece>;

// What a step points to, if the program has nothing that fits.
struct Scratch {
  Piece piece;
  mmsghdr message{};
};

uint64_t scratch_address(const SystemCall& call) {
  return round_down(call.stack_pointer - kRedZone - sizeof(Scratch), 16);
}

uint64_t flags_of(const SystemCall& call, const CallRule& rule) {
  return rule.flags_argument == 0 ? 0 : static_cast<uint32_t>(call.arguments.at(rule.flags_argument));
}

Pieces pieces_at(const SystemCall& call, uint64_t address, uint64_t count) {
  Pieces pieces(count <= IOV_MAX ? count : 0);
  if (!call.read_bytes(address, {reinterpret_cast<uint8_t*>(pieces.data()), pieces.size() * sizeof(Piece)}))
    pieces.clear();
  return pieces;
}

Pieces pieces_of_message(const SystemCall& call, uint64_t address) {
  const msghdr message = call.read<msghdr>(address).value_or(msghdr{});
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

std::optional<Piece> piece_after(const Pieces& pieces, uint64_t done) {
  for (const Piece& piece : pieces) {
    if (done < piece.size) return Piece{piece.address + done, piece.size - done};
    done -= piece.size;
  }
  return std::nullopt;
}

// On a stream, sendmmsg counts a message of which it has sent only a part.
struct LastMessage {
  LastMessage(const SystemCall& call, uint64_t count)
      : address(call.arguments[1] + (count - 1) * sizeof(mmsghdr)),
        sent(call.read<uint32_t>(address + offsetof(mmsghdr, msg_len)).value_or(0)) {
    if (call.number == SYS_sendmmsg) unsent = piece_after(pieces_of_message(call, address), sent);
  }

  uint64_t address;
  uint32_t sent;
  std::optional<Piece> unsent;
};

// A send that has moved some bytes raises no SIGPIPE, and only this call can be told so.
SystemCall send_quietly(SystemCall call, Piece piece, uint64_t flags) {
  call.number = SYS_sendto;
  call.arguments = {call.arguments[0], piece.address, piece.size, flags | MSG_NOSIGNAL, 0, 0};
  return call;
}

// The program's call, for one piece. It has no ancillary data, which has gone with the first byte.
std::optional<SystemCall> through_scratch(SystemCall step, Work work, Piece piece) {
  const uint64_t address = scratch_address(step);
  Scratch scratch{piece};
  scratch.message.msg_hdr.msg_iov = reinterpret_cast<iovec*>(address);
  scratch.message.msg_hdr.msg_iovlen = 1;
  step.arguments[1] = work == Work::buffers ? address : address + offsetof(Scratch, message);
  if (work != Work::message) step.arguments[2] = 1;
  return step.write_bytes(address, bytes_of(scratch)) ? std::optional(step) : std::nullopt;
}

// They end a call by themselves.
bool has_brought_descriptors(const SystemCall& call, const msghdr& message) {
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
                                       bool saw_cause) {
  if (result < (rule.work == Work::ring ? 0 : 1)) return std::nullopt;
  Remainder rest(result);
  if (!rest.plan(call, rule, saw_cause)) return std::nullopt;
  rest.keeps_to_own_call_ = has_unknown_filter(call.tid);
  if (rest.may_get_descriptors_ && rest.keeps_to_own_call_) return std::nullopt;
  rest.polls_next_ = rest.polls_first();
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
  if (rule.work == Work::message && !is_tcp_) {
    const msghdr message = call.read<msghdr>(call.arguments[1]).value_or(msghdr{});
    if (has_brought_descriptors(call, message)) return false;
    may_get_descriptors_ = message.msg_control != nullptr;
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
  if (done() >= wanted_ && !LastMessage(call, done()).unsent) return false;
  // The kernel has written back what is left of the time in which recvmmsg takes further messages.
  const auto time_left = call.read<std::array<uint64_t, 2>>(rule.receives() ? call.arguments[4] : 0);
  if (time_left == std::array<uint64_t, 2>{}) return false;
  return RemoteFile(call, 0).blocks();
}

std::optional<SystemCall> Remainder::next_step(const SystemCall& call, const CallRule& rule,
                                               const std::optional<TimeOut>& time_out) const {
  SystemCall step = call;
  if (polls_next_) {
    const pollfd awaited{static_cast<int>(call.arguments[0]),
                         static_cast<short>(rule.receives() ? POLLIN : POLLOUT), 0};
    step.number = SYS_poll;
    const uint64_t longest_ms =
        time_out ? std::min<uint64_t>(time_out->length_ns / 1'000'000 + 1, INT_MAX) : UINT64_MAX;
    step.arguments = {scratch_address(call), 1, longest_ms};
    return call.write_bytes(step.arguments[0], bytes_of(awaited)) ? std::optional(step) : std::nullopt;
  }
  switch (rule.work) {
    case Work::messages:
      return move_messages(call);
    case Work::random_bytes:
      step.arguments[0] += done();
      step.arguments[1] = wanted_ - done();
      return step;
    case Work::events:
      step.arguments[1] -= done();
      step.arguments[2] -= done();
      step.arguments[3] += done() * sizeof(io_event);
      return step;
    case Work::ring:
      step.arguments[1] = 0;
      return step;
    case Work::file_copy:
    case Work::splice:
      step.arguments.at(size_argument_of_copy(call)) = wanted_ - done();
      return step;
    default:
      return peeks_ ? step : move_bytes(call, rule);
  }
}

std::optional<SystemCall> Remainder::move_bytes(const SystemCall& call, const CallRule& rule) const {
  std::optional<Piece> piece = piece_after(pieces_of(call, rule), done());
  if (!piece) return std::nullopt;
  piece->size = std::min({piece->size, wanted_ - done(), largest_step_});
  const uint64_t flags = flags_of(call, rule) & ~uint64_t{MSG_FASTOPEN};
  if (is_stream_socket_ && !rule.receives() && !keeps_to_own_call_) return send_quietly(call, *piece, flags);

  SystemCall step = call;
  if (rule.flags_argument != 0)
    step.arguments.at(rule.flags_argument) = rule.receives() ? flags : flags | MSG_NOSIGNAL;
  if (rule.work == Work::buffer) {
    step.arguments[1] = piece->address;
    step.arguments[2] = piece->size;
    return step;
  }
  return through_scratch(step, rule.work, *piece);
}

std::optional<SystemCall> Remainder::move_messages(const SystemCall& call) const {
  SystemCall step = call;
  const std::optional<Piece> unsent = LastMessage(call, done()).unsent;
  if (!unsent) {
    step.arguments[1] += done() * sizeof(mmsghdr);
    step.arguments[2] = wanted_ - done();
    return step;
  }
  if (!keeps_to_own_call_) return send_quietly(call, *unsent, static_cast<uint32_t>(call.arguments[3]));
  step.arguments[3] |= MSG_NOSIGNAL;
  return through_scratch(step, Work::messages, *unsent);
}

Remainder::Progress Remainder::take(const SystemCall& call, const CallRule& rule, int64_t result,
                                    bool saw_cause) {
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
  // The kernel has overwritten the size of the room for descriptors, so they are left for the next call.
  if (may_get_descriptors_) {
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
  // After a whole piece there may be room for the next, though not enough for poll to say so.
  polls_next_ = polls_first() && (may_get_descriptors_ ||
                                  count < piece_after(pieces_of(call, rule), done()).value_or(Piece{}).size);
  if (rule.work == Work::messages) {
    if (const LastMessage last(call, done()); last.unsent) {
      if (keeps_to_own_call_)
        count = call.read<Scratch>(scratch_address(call)).value_or(Scratch{}).message.msg_len;
      call.write_bytes(last.address + offsetof(mmsghdr, msg_len),
                       bytes_of(static_cast<uint32_t>(last.sent + count)));
    } else {
      result_ += static_cast<int64_t>(count);
    }
    return plan_messages(call, rule) ? Progress::some : Progress::finished;
  }
  result_ += static_cast<int64_t>(count);
  const bool has_drained_pipe = rule.work == Work::splice && !RemoteFile(call, 0).has_unread_bytes();
  return done() >= wanted_ || has_drained_pipe ? Progress::finished : Progress::some;
}

}  // namespace weft::process
