#include "threads/waits.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <set>

#include "base/text.h"
#include "syscalls/table.h"
#include "threads/futex_waits.h"

namespace weft::threads {
namespace {

constexpr size_t kMostDescriptors = 16;

int64_t whole_number(std::string_view word) { return std::strtoll(std::string(word).c_str(), nullptr, 10); }

// Up to one more than are shown.
std::vector<int> descriptors_awaited(const process::SystemCall& call) {
  std::vector<int> numbers;
  const auto add = [&](int64_t number) {
    if (number >= 0 && numbers.size() <= kMostDescriptors) numbers.push_back(static_cast<int>(number));
  };
  const auto& arguments = call.arguments;
  if (call.number == SYS_poll || call.number == SYS_ppoll) {
    for (uint32_t index = 0; index < std::min<uint32_t>(static_cast<uint32_t>(arguments[1]), FD_SETSIZE);
         index++)
      add(call.read<pollfd>(arguments[0] + index * sizeof(pollfd)).value_or(pollfd{-1}).fd);
  } else if (call.number == SYS_select || call.number == SYS_pselect6) {
    for (uint32_t first = 0; first < std::min<uint32_t>(static_cast<uint32_t>(arguments[0]), FD_SETSIZE);
         first += 8) {
      unsigned bits = 0;
      for (const uint64_t set : std::span(arguments).subspan(1, 3))
        bits |= set != 0 ? call.read<uint8_t>(set + first / 8).value_or(0) : 0U;
      for (uint32_t bit = 0; bit < 8 && first + bit < static_cast<uint32_t>(arguments[0]); bit++)
        add((bits >> bit & 1) != 0 ? int64_t{first + bit} : -1);
    }
  } else {
    const Result<std::string> text =
        read_file(process::proc_path(call.tid, fmt::format("fdinfo/{}", static_cast<int>(arguments[0]))));
    for (const std::string_view line : split(text ? std::string_view(*text) : "", "\n")) {
      if (line.starts_with("tfd:")) add(whole_number(line.substr(4)));
    }
  }
  return numbers;
}

// In /proc/locks, each lock is followed by the requests that wait for it:
// "1: POSIX ADVISORY WRITE 42 fe:01:9000 0 EOF", and then "1: -> POSIX ADVISORY WRITE 43 fe:01:9000 0 EOF".
std::optional<pid_t> holder_of_file(pid_t waiter, uint64_t inode) {
  const Result<std::string> text = read_file("/proc/locks");
  std::set<int64_t> holders;
  int64_t holder = 0;
  for (const std::string_view line : split(text ? std::string_view(*text) : "", "\n")) {
    const std::vector<std::string_view> words = split(line);
    if (words.size() == 8) holder = whole_number(words[4]);
    if (words.size() == 9 && words[6].ends_with(fmt::format(":{}", inode)) &&
        (whole_number(words[5]) == waiter || words[2] == "OFDLCK"))
      holders.insert(holder);
  }
  // A lock of flock() outlives the process that took it, in those that have its descriptor.
  const auto only = static_cast<pid_t>(holders.size() == 1 ? *holders.begin() : 0);
  return only > 0 && !process::is_dying(only) ? std::optional(only) : std::nullopt;
}

Wait on_child(const process::SystemCall& call) {
  const bool is_waitid = call.number == SYS_waitid;
  const auto wanted = static_cast<pid_t>(call.arguments[is_waitid ? 1 : 0]);
  std::optional<pid_t> child;
  if (is_waitid ? call.arguments[0] == P_PID : wanted > 0) {
    child = id_outside(call.pid, static_cast<uint64_t>(wanted), true);
  } else if (process::list_threads(call.pid).size() == 1) {
    const std::vector<pid_t> children = process::list_children(call.pid, call.tid);
    if (children.size() == 1) child = children.front();
  }
  return {Wait::Kind::child, {child ? std::to_string(*child) : "any"}, child};
}

}  // namespace

std::string_view name_of(Wait::Kind kind) {
  constexpr std::string_view kNames[] = {
      "lock",   "file_lock", "thread",     "child",       "condition", "semaphore", "futex", "file",
      "socket", "pipe",      "connection", "descriptors", "signal",    "sleep",     "call",  "kernel"};
  return kNames[static_cast<size_t>(kind)];
}

std::string Wait::text() const {
  return fmt::format("{}{}{}", name_of(kind), objects.empty() ? "" : " ", fmt::join(objects, ", "));
}

Wait WaitNamer::on_descriptor(const process::SystemCall& call, uint64_t number) {
  const auto found = files_.look_up(call.tid, static_cast<int32_t>(number));
  if (!found) return {Wait::Kind::file, {fmt::format("[closed {}]", static_cast<int32_t>(number))}};
  const std::string& name = found->file.name;
  const bool is_socket = !found->file.kind.empty() || name.starts_with("socket:");
  return {is_socket                   ? Wait::Kind::socket
          : name.starts_with("pipe:") ? Wait::Kind::pipe
                                      : Wait::Kind::file,
          {name}};
}

// A wait for just one descriptor is a wait for that, and one for none is a sleep.
Wait WaitNamer::on_any_of(const process::SystemCall& call) {
  const bool is_epoll = syscalls::signature_of(static_cast<uint32_t>(call.number))->name.starts_with("epoll");
  if (is_epoll && detail_ == Detail::brief) return {Wait::Kind::descriptors};
  const std::vector<int> numbers = descriptors_awaited(call);
  if (numbers.empty() && !is_epoll) return {Wait::Kind::sleep};
  if (numbers.size() == 1 && !is_epoll) return on_descriptor(call, static_cast<uint64_t>(numbers.front()));
  Wait wait{Wait::Kind::descriptors};
  for (size_t index = 0; index < numbers.size() && detail_ == Detail::full; index++) {
    wait.objects.push_back(index == kMostDescriptors
                               ? "..."
                               : on_descriptor(call, static_cast<uint64_t>(numbers[index])).objects.front());
  }
  return wait;
}

Wait WaitNamer::on_file_lock(const process::SystemCall& call) {
  Wait wait{Wait::Kind::file_lock, on_descriptor(call, call.arguments[0]).objects};
  struct stat file {};
  const std::string path =
      process::proc_path(call.tid, fmt::format("fd/{}", static_cast<int>(call.arguments[0])));
  if (detail_ == Detail::full && stat(path.c_str(), &file) == 0)
    wait.holder = holder_of_file(call.pid, file.st_ino);
  return wait;
}

Wait WaitNamer::wait_of(const Look& look, LiveCode& code) {
  if (!look.call) return {};
  const process::SystemCall& call = *look.call;
  switch (call.number) {
    case SYS_futex:
      return wait_on_futex(call, look.stack.frames, code);
    case SYS_wait4:
    case SYS_waitid:
      return on_child(call);
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
      return {Wait::Kind::sleep};
    case SYS_pause:
    case SYS_rt_sigsuspend:
    case SYS_rt_sigtimedwait:
      return {Wait::Kind::signal};
    case SYS_poll:
    case SYS_ppoll:
    case SYS_select:
    case SYS_pselect6:
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
      return on_any_of(call);
    case SYS_accept:
    case SYS_accept4:
      return {Wait::Kind::connection, on_descriptor(call, call.arguments[0]).objects};
    case SYS_flock:
      return on_file_lock(call);
    case SYS_fcntl:
      if (call.arguments[1] == F_SETLKW || call.arguments[1] == F_OFD_SETLKW) return on_file_lock(call);
      break;
    default:
      break;
  }
  const syscalls::Signature* signature = syscalls::signature_of(static_cast<uint32_t>(call.number));
  if (signature == nullptr) return {Wait::Kind::call, {std::to_string(call.number)}};
  if (!signature->parameters.empty() && signature->parameters.front().form == syscalls::Form::descriptor)
    return on_descriptor(call, call.arguments[0]);
  return {Wait::Kind::call, {std::string(signature->name)}};
}

}  // namespace weft::threads
