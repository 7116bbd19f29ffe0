#include "outputs/syscall_arguments.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/futex.h>
#include <linux/openat2.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "syscalls/socket_address.h"

namespace weft::outputs {
namespace {

using syscalls::Call;
using syscalls::Content;
using syscalls::Form;
using syscalls::Parameter;

// The kernel's, which differs from the C library's.
struct SignalAction {
  uint64_t handler;
  uint64_t flags;
  uint64_t restorer;
  uint64_t mask;
};

// The start of `struct clone_args`, whose header clashes with the C library's.
struct CloneArguments {
  uint64_t flags;
  uint64_t pointers[3];
  uint64_t exit_signal;
};

void write_constants(ValueWriter& writer, const syscalls::Constants& set, uint64_t value) {
  std::string names;
  set.append(names, value);
  writer.word(names);
}

void write_constants(ValueWriter& writer, std::string_view set, std::integral auto value) {
  write_constants(writer, *syscalls::constants_called(set),
                  static_cast<std::make_unsigned_t<decltype(value)>>(value));
}

void write_signal_set(ValueWriter& writer, uint64_t set) {
  const bool is_inverted = !writer.is_json() && std::popcount(set) > 32;
  if (is_inverted) writer.word("~");
  writer.open('[');
  for (uint64_t rest = is_inverted ? ~set : set; rest != 0; rest &= rest - 1) {
    write_constants(writer.element(), "signal", std::countr_zero(rest) + 1);
  }
  writer.close(']');
}

void write_file_status(ValueWriter& writer, uint32_t mode, uint64_t size) {
  write_constants(writer.member("type"), "file_type", mode & S_IFMT);
  write_mode(writer.member("mode"), mode & ALLPERMS);
  writer.member("size").number(size);
}

void write_members(ValueWriter& writer, const struct stat& status) {
  write_file_status(writer, status.st_mode, static_cast<uint64_t>(status.st_size));
}

void write_members(ValueWriter& writer, const struct statx& status) {
  write_file_status(writer, status.stx_mode, status.stx_size);
}

void write_members(ValueWriter& writer, const timespec& time) {
  writer.member("sec").number(time.tv_sec);
  writer.member("nsec").number(time.tv_nsec);
}

void write_members(ValueWriter& writer, const timeval& time) {
  writer.member("sec").number(time.tv_sec);
  writer.member("usec").number(time.tv_usec);
}

void write_members(ValueWriter& writer, const rlimit& limit) {
  for (const auto& [name, value] : {std::pair("soft", limit.rlim_cur), std::pair("hard", limit.rlim_max)}) {
    value == RLIM_INFINITY ? writer.member(name).word("RLIM_INFINITY") : writer.member(name).number(value);
  }
}

void write_members(ValueWriter& writer, const SignalAction& action) {
  writer.member("handler");
  action.handler > 1 ? writer.hex(action.handler) : writer.word(action.handler == 0 ? "SIG_DFL" : "SIG_IGN");
  write_signal_set(writer.member("mask"), action.mask);
  write_constants(writer.member("flags"), "sigaction_flags", action.flags);
}

void write_members(ValueWriter& writer, const epoll_event& event) {
  write_constants(writer.member("events"), "epoll", event.events);
  writer.member("data").hex(event.data.u64);
}

void write_members(ValueWriter& writer, const open_how& how) {
  write_constants(writer.member("flags"), "open", how.flags);
  write_mode(writer.member("mode"), how.mode);
  writer.member("resolve").hex(how.resolve);
}

void write_members(ValueWriter& writer, const CloneArguments& arguments) {
  write_constants(writer.member("flags"), "clone", arguments.flags);
  write_constants(writer.member("exit_signal"), "signal", arguments.exit_signal);
}

void write_members(ValueWriter& writer, const struct flock& lock) {
  write_constants(writer.member("type"), "lock_type", lock.l_type);
  write_constants(writer.member("whence"), "whence", lock.l_whence);
  writer.member("start").number(lock.l_start);
  writer.member("length").number(lock.l_len);
}

void write_members(ValueWriter& writer, const pollfd& entry) {
  writer.member("fd").number(entry.fd);
  write_constants(writer.member("events"), "poll", entry.events);
}

// A wait status.
void write_members(ValueWriter& writer, int status) {
  if (WIFEXITED(status)) return writer.member("exited").number(WEXITSTATUS(status));
  if (WIFSIGNALED(status)) return write_constants(writer.member("killed"), "signal", WTERMSIG(status));
  if (WIFSTOPPED(status)) return write_constants(writer.member("stopped"), "signal", WSTOPSIG(status));
  writer.member("continued").word("SIGCONT");
}

template <typename T>
bool write_struct(ValueWriter& writer, const Content& content, size_t offset = 0) {
  const std::optional<T> value = content.as<T>(offset);
  if (!value) return false;
  writer.open('{');
  write_members(writer, *value);
  writer.close('}');
  return true;
}

// Each string has its terminator, but for one that was cut.
void write_strings(ValueWriter& writer, const Content& content) {
  writer.open('[');
  for (std::string_view rest = content.bytes; !rest.empty();) {
    const std::string_view word = rest.substr(0, rest.find('\0'));
    writer.element().string(word);
    rest.remove_prefix(std::min(rest.size(), word.size() + 1));
  }
  writer.mark_cut(content.is_truncated());
  writer.close(']');
}

void write_poll_list(ValueWriter& writer, const Content& content) {
  writer.open('[');
  for (size_t offset = 0; offset + sizeof(pollfd) <= content.bytes.size(); offset += sizeof(pollfd)) {
    write_struct<pollfd>(writer.element(), content, offset);
  }
  writer.mark_cut(content.is_truncated());
  writer.close(']');
}

void write_pair(ValueWriter& writer, const Content& content) {
  writer.open('[');
  for (size_t offset = 0; const auto number = content.as<int32_t>(offset); offset += sizeof(int32_t)) {
    writer.element().number(*number);
  }
  writer.close(']');
}

// Returns false if the content is too short for its form.
bool write_content(ValueWriter& writer, Form form, const Content& content) {
  switch (form) {
    case Form::stat:
      return write_struct<struct stat>(writer, content);
    case Form::statx:
      return write_struct<struct statx>(writer, content);
    case Form::timespec:
      return write_struct<timespec>(writer, content);
    case Form::timeval:
      return write_struct<timeval>(writer, content);
    case Form::wait_status:
      return write_struct<int>(writer, content);
    case Form::signal_action:
      return write_struct<SignalAction>(writer, content);
    case Form::resource_limit:
      return write_struct<rlimit>(writer, content);
    case Form::epoll_event:
      return write_struct<epoll_event>(writer, content);
    case Form::open_how:
      return write_struct<open_how>(writer, content);
    case Form::clone_arguments:
      return write_struct<CloneArguments>(writer, content);
    case Form::fcntl_argument:
      return write_struct<struct flock>(writer, content);
    case Form::signal_set:
      write_signal_set(writer, content.as<uint64_t>().value_or(0));
      break;
    case Form::strings:
      write_strings(writer, content);
      break;
    case Form::poll_list:
      write_poll_list(writer, content);
      break;
    case Form::descriptor_pair:
      write_pair(writer, content);
      break;
    case Form::socket_address:
      writer.string(syscalls::socket_address_text(as_bytes(content.bytes)));
      break;
    default:
      writer.string(content.bytes);
      writer.mark_cut(content.is_truncated());
  }
  return true;
}

void write_fcntl_number(ValueWriter& writer, const Call& call) {
  const int command = call.int_argument(1);
  if (command == F_SETFD) return write_constants(writer, "fd_flags", call.arguments[2]);
  if (command == F_SETFL) return write_constants(writer, "open", call.arguments[2]);
  if (command == F_SETOWN) return writer.number(call.int_argument(2));
  call.arguments[2] <= INT32_MAX ? writer.number(call.arguments[2]) : writer.hex(call.arguments[2]);
}

void write_int(ValueWriter& writer, const Call& call, const Parameter& parameter, int32_t value) {
  if (parameter.name == "option") {
    if (call.int_argument(1) == SOL_SOCKET) return write_constants(writer, "socket_option", value);
    if (call.int_argument(1) == IPPROTO_TCP) return write_constants(writer, "tcp_option", value);
  }
  writer.number(value);
}

void write_argument(ValueWriter& writer, const Call& call, const Parameter& parameter, size_t index) {
  const uint64_t value = call.arguments[index];
  const Content& content = call.contents[index];
  switch (parameter.form) {
    case Form::int32:
      return write_int(writer, call, parameter, call.int_argument(index));
    case Form::uint32:
      return writer.number(static_cast<uint32_t>(value));
    case Form::identity:
      return writer.number(call.int_argument(index) == -1 ? int64_t{-1} : static_cast<uint32_t>(value));
    case Form::int64:
      return writer.number(static_cast<int64_t>(value));
    case Form::uint64:
      return writer.number(value);
    case Form::hex32:
      return writer.hex(static_cast<uint32_t>(value));
    case Form::hex64:
      return writer.hex(value);
    case Form::pointer:
    case Form::message_vector:
      return writer.pointer(value);
    case Form::mode:
    case Form::creation_mode:
      return write_mode(writer, value);
    case Form::constants:
      return write_constants(writer, *parameter.constants, value);
    case Form::directory:
      if (call.int_argument(index) == AT_FDCWD && !writer.is_json()) return writer.word("AT_FDCWD");
      [[fallthrough]];
    case Form::descriptor:
      return write_descriptor(writer, call.int_argument(index), content);
    default:
      if (content.is_present() && write_content(writer, parameter.form, content)) return;
      if (parameter.form == Form::fcntl_argument) return write_fcntl_number(writer, call);
      writer.unread_pointer(value);
  }
}

// The register of an argument that the kernel ignores holds anything.
bool is_ignored(const Call& call, Form form, size_t index) {
  if (form == Form::creation_mode) {
    const int flags = call.int_argument(index - 1);
    return (flags & O_CREAT) == 0 && (flags & O_TMPFILE) != O_TMPFILE;
  }
  const int command = call.int_argument(1);
  if (call.signature() == nullptr) return false;
  if (call.number == SYS_mremap) return index == 4 && (call.int_argument(3) & MREMAP_FIXED) == 0;
  if (call.number == SYS_futex) {
    const int operation = command & FUTEX_CMD_MASK;
    return (operation == FUTEX_WAKE && index > 2) || (operation == FUTEX_WAIT && index > 3);
  }
  return form == Form::fcntl_argument && (command == F_GETFD || command == F_GETFL || command == F_GETOWN ||
                                          command == F_GETPIPE_SZ || command == F_GET_SEALS);
}

}  // namespace

std::span<const Parameter> parameters_of(const Call& call) {
  static constexpr Parameter kNameless[] = {{"arg0", Form::hex64}, {"arg1", Form::hex64},
                                            {"arg2", Form::hex64}, {"arg3", Form::hex64},
                                            {"arg4", Form::hex64}, {"arg5", Form::hex64}};
  const syscalls::Signature* signature = call.signature();
  return signature != nullptr ? std::span<const Parameter>(signature->parameters) : kNameless;
}

void write_arguments(ValueWriter& writer, const Call& call) {
  writer.open('(');
  const std::span<const Parameter> parameters = parameters_of(call);
  for (size_t index = 0; index < parameters.size(); index++) {
    const Parameter& parameter = parameters[index];
    if (is_ignored(call, parameter.form, index)) continue;
    write_argument(writer.is_json() ? writer.member(parameter.name) : writer.element(), call, parameter,
                   index);
  }
  writer.close(')');
}

void write_descriptor(ValueWriter& writer, int64_t number, const Content& file) {
  writer.number(number);
  if (writer.is_json() || !file.is_present()) return;
  writer.word("<" + escape_for_terminal(file.bytes) + (file.is_truncated() ? "...>" : ">"));
}

std::string call_text(const Call& call) {
  std::string text = call.name();
  ValueWriter writer(text);
  write_arguments(writer, call);
  return text;
}

std::string failure_text(int number) {
  const char* words = syscalls::is_restart_code(number) ? "Interrupted by a signal" : strerrordesc_np(number);
  return syscalls::errno_name(number) + (words != nullptr ? fmt::format(" ({})", words) : "");
}

void write_mode(ValueWriter& writer, uint64_t mode) {
  writer.word(fmt::format("0{:03o}", static_cast<uint16_t>(mode)));
}

}  // namespace weft::outputs
