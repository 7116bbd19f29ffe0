#include "process/interruptible_calls.h"

#include <linux/futex.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>
#include <ctime>

#include "process/remote_file.h"
#include "process/seccomp.h"

namespace weft::process {
namespace {

using Limit = CallRule::Limit;
using Work = CallRule::Work;

// Each group names the kernel's source for it. Calls whose time-out is absolute or missing are not here:
// semop, msgsnd, msgrcv, mq_timedsend, mq_timedreceive, futex_waitv, wait4, flock, open and the like.
constexpr std::array kRules = std::to_array<CallRule>({
    // fs/eventpoll.c, kernel/signal.c and ipc/sem.c fail with EINTR, whatever woke them.
    {SYS_epoll_wait, Limit::milliseconds, 3, 0},
    {SYS_epoll_pwait, Limit::milliseconds, 3, 0, Work::indivisible, 0, 4},
    {SYS_epoll_pwait2, Limit::timespec, 3, 0, Work::indivisible, 0, 4},
    {SYS_rt_sigtimedwait, Limit::timespec, 2, -EAGAIN},
    {SYS_semtimedop, Limit::timespec, 3, -EAGAIN},
    // fs/aio.c and io_uring/wait.c return early with what they have.
    {SYS_io_getevents, Limit::timespec, 4, 0, Work::events},
    {SYS_io_pgetevents, Limit::timespec, 4, 0, Work::events, 0, 5},
    {SYS_io_uring_enter, Limit::ring, 4, -ETIME, Work::ring, 0, 4},
    // fs/select.c stops the clock while the thread is held.
    {SYS_select, Limit::timeval_left, 4, 0},
    {SYS_pselect6, Limit::timespec_left, 4, 0, Work::indivisible, 0, 5},
    {SYS_ppoll, Limit::timespec_left, 2, 0, Work::indivisible, 0, 3},
    {SYS_rt_sigsuspend, Limit::none, 0, 0, Work::indivisible, 0, 1},
    // These keep their deadline through restart_syscall, unless a seccomp filter may forbid that.
    {SYS_poll, Limit::milliseconds, 2, 0},
    {SYS_nanosleep, Limit::sleep, 0, 0},
    {SYS_clock_nanosleep, Limit::sleep, 2, 0},
    {SYS_futex, Limit::futex, 3, -ETIMEDOUT},
    // Sockets fail with EINTR if they have a time-out (sock_intr_errno). They, fs/pipe.c, drivers/tty/n_tty.c
    // and drivers/char/mem.c return what they have moved.
    {SYS_accept, Limit::receiving, 0, -EAGAIN},
    {SYS_accept4, Limit::receiving, 0, -EAGAIN},
    {SYS_connect, Limit::connecting, 0, -EINPROGRESS},
    {SYS_read, Limit::receiving, 0, -EAGAIN, Work::buffer},
    {SYS_readv, Limit::receiving, 0, -EAGAIN, Work::buffers},
    {SYS_preadv2, Limit::receiving, 0, -EAGAIN, Work::buffers},
    {SYS_recvfrom, Limit::receiving, 0, -EAGAIN, Work::buffer, 3},
    {SYS_recvmsg, Limit::receiving, 0, -EAGAIN, Work::message, 2},
    {SYS_recvmmsg, Limit::receiving, 0, -EAGAIN, Work::messages, 3},
    {SYS_write, Limit::sending, 0, -EAGAIN, Work::buffer},
    {SYS_writev, Limit::sending, 0, -EAGAIN, Work::buffers},
    {SYS_pwritev2, Limit::sending, 0, -EAGAIN, Work::buffers},
    {SYS_sendto, Limit::sending, 0, -EAGAIN, Work::buffer, 3},
    {SYS_sendmsg, Limit::sending, 0, -EAGAIN, Work::message, 2},
    {SYS_sendmmsg, Limit::sending, 0, -EAGAIN, Work::messages, 3},
    // fs/splice.c and drivers/char/random.c look for signals between pages.
    {SYS_sendfile, Limit::sending, 0, -EAGAIN, Work::file_copy},
    {SYS_copy_file_range, Limit::none, 0, 0, Work::file_copy},
    {SYS_splice, Limit::splicing, 0, -EAGAIN, Work::splice},
    {SYS_getrandom, Limit::none, 0, 0, Work::random_bytes},
});

// From linux/io_uring.h, some of them newer than Debian 12's copy.
constexpr uint64_t kCompletionWaits = 1U << 0;
constexpr uint64_t kRingHasExtendedArgument = 1U << 3;
constexpr uint64_t kRingIsRegistered = 1U << 4;
constexpr uint64_t kRingTimeIsAbsolute = 1U << 5;
constexpr uint64_t kRingArgumentIsRegistered = 1U << 6;
struct RingArgument {
  uint64_t mask;
  uint32_t mask_size;
  uint32_t least_wait_us;
  uint64_t time_out;
};

constexpr uint64_t kSecondNs = 1'000'000'000;
constexpr uint64_t kTenthNs = kSecondNs / 10;

// A timeval has the same layout. A time that no process lives to see counts as none.
std::optional<uint64_t> duration_at(const SystemCall& call, uint64_t address, uint64_t fraction_ns = 1) {
  const auto time = call.read<std::array<uint64_t, 2>>(address);
  if (!time || (*time)[0] > UINT32_MAX) return std::nullopt;
  return (*time)[0] * kSecondNs + (*time)[1] * fraction_ns;
}

std::optional<TimeOut> lasting(std::optional<uint64_t> length_ns, int64_t result) {
  if (!length_ns) return std::nullopt;
  return TimeOut{*length_ns, result};
}

std::optional<TimeOut> time_out_of_sleep(const SystemCall& call, const CallRule& rule) {
  if (call.number == SYS_clock_nanosleep) {
    const auto clock = static_cast<clockid_t>(call.arguments[0]);
    const bool counts_cpu_time = clock < 0 || clock == CLOCK_PROCESS_CPUTIME_ID;
    if (counts_cpu_time || (call.arguments[1] & TIMER_ABSTIME) != 0) return std::nullopt;
  }
  std::optional<TimeOut> found = lasting(duration_at(call, call.arguments.at(rule.limit_argument)), 0);
  if (found) found->left_ns = duration_at(call, call.arguments.at(rule.limit_argument + 1U));
  return found;
}

std::optional<TimeOut> time_out_of_socket(const RemoteFile& file, int option, const CallRule& rule) {
  std::optional<TimeOut> found = lasting(file.time_out_ns(option), rule.timed_out);
  if (!found) return std::nullopt;
  const bool is_one_transfer =
      rule.work == Work::buffer || rule.work == Work::buffers || rule.work == Work::message;
  // A Unix socket waits for each of its buffers anew.
  found->is_for_each_part = !is_one_transfer || (option == SO_SNDTIMEO && !file.is_tcp());
  if (rule.limit == Limit::connecting && !file.is_tcp()) found->result = -EAGAIN;
  return found;
}

// With a least number of bytes, the time counts from the last byte, and not before the first.
std::optional<TimeOut> time_out_of_terminal(const RemoteFile& file, bool has_read_some) {
  const std::optional<termios> settings = file.raw_settings();
  if (!settings || settings->c_cc[VTIME] == 0 || (settings->c_cc[VMIN] != 0 && !has_read_some))
    return std::nullopt;
  return TimeOut{.length_ns = settings->c_cc[VTIME] * kTenthNs, .is_for_each_part = true};
}

std::optional<TimeOut> time_out_of_file(const SystemCall& call, const CallRule& rule, int64_t result) {
  const bool may_be_socket = !is_restart_code(result);
  if (!may_be_socket && call.number != SYS_read && call.number != SYS_readv) return std::nullopt;
  const RemoteFile file(call, 0);
  if (rule.receives() && file.is_terminal()) return time_out_of_terminal(file, result > 0);
  if (!may_be_socket) return std::nullopt;
  if (rule.limit != Limit::splicing)
    return time_out_of_socket(file, rule.receives() ? SO_RCVTIMEO : SO_SNDTIMEO, rule);
  return file.is_socket() ? time_out_of_socket(file, SO_RCVTIMEO, rule)
                          : time_out_of_socket(RemoteFile(call, 2), SO_SNDTIMEO, rule);
}

}  // namespace

CallRule rule_for(uint64_t number) {
  const auto* const found = std::ranges::find(kRules, number, &CallRule::number);
  return found == kRules.end() ? CallRule{} : *found;
}

bool goes_on_unchanged(const SystemCall& call) {
  const CallRule rule = rule_for(call.number);
  if (rule.number == 0 || call.number == SYS_rt_sigsuspend) return call.number != SYS_semop;
  if (rule.limit == Limit::timespec_left || rule.limit == Limit::timeval_left) return true;
  if (call.number == SYS_poll || rule.limit == Limit::sleep || rule.limit == Limit::futex)
    return !time_out_of(call, rule, kGoOnWithRestartSyscall) || !has_unknown_filter(call.tid);
  return rule.receives() && RemoteFile(call, 0).is_pipe();
}

std::optional<TimeOut> time_out_of(const SystemCall& call, const CallRule& rule, int64_t result) {
  const uint64_t given = call.arguments.at(rule.limit_argument);
  switch (rule.limit) {
    case Limit::none:
      return std::nullopt;
    case Limit::milliseconds:
      if (static_cast<int32_t>(given) < 0) return std::nullopt;
      return TimeOut{static_cast<uint32_t>(given) * uint64_t{1'000'000}, rule.timed_out};
    case Limit::futex:
      if ((static_cast<int>(call.arguments[1]) & FUTEX_CMD_MASK) != FUTEX_WAIT) return std::nullopt;
      [[fallthrough]];
    case Limit::timespec:
      return lasting(duration_at(call, given), rule.timed_out);
    case Limit::timespec_left:
    case Limit::timeval_left: {
      const auto left_ns = duration_at(call, given, rule.limit == Limit::timeval_left ? 1000 : 1);
      if (!left_ns || result != kRepeatUnlessHandled) return std::nullopt;
      return TimeOut{*left_ns, rule.timed_out, left_ns};
    }
    case Limit::sleep:
      return time_out_of_sleep(call, rule);
    case Limit::ring:
      return lasting(completion_wait_of(call).time_out_ns, rule.timed_out);
    default:
      return time_out_of_file(call, rule, result);
  }
}

void write_time_left(const SystemCall& call, const CallRule& rule, uint64_t left_ns) {
  const uint64_t fraction_ns = rule.limit == Limit::timeval_left ? 1000 : 1;
  const std::array<uint64_t, 2> time = {left_ns / kSecondNs, left_ns % kSecondNs / fraction_ns};
  call.write_bytes(call.arguments.at(rule.limit_argument), bytes_of(time));
}

CompletionWait completion_wait_of(const SystemCall& call) {
  const uint64_t flags = call.arguments[3];
  if ((flags & kCompletionWaits) == 0) return {};
  CompletionWait wait{static_cast<uint32_t>(call.arguments[2])};
  wait.is_opaque = (flags & (kRingIsRegistered | kRingTimeIsAbsolute | kRingArgumentIsRegistered)) != 0;
  if ((flags & (kRingHasExtendedArgument | kRingArgumentIsRegistered)) != kRingHasExtendedArgument)
    return wait;
  const RingArgument argument = call.read<RingArgument>(call.arguments[4]).value_or(RingArgument{});
  // After that least time, one completion is enough.
  if (argument.least_wait_us != 0) wait.completions = std::min(wait.completions, 1U);
  if ((flags & kRingTimeIsAbsolute) == 0) wait.time_out_ns = duration_at(call, argument.time_out);
  return wait;
}

}  // namespace weft::process
