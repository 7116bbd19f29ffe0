#include "capture/descriptors.h"

#include <fcntl.h>
#include <linux/close_range.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <algorithm>

#include "base/clock.h"
#include "process/proc_files.h"
#include "syscalls/socket_address.h"

namespace weft::capture {
namespace {

using syscalls::Call;
using syscalls::Form;

constexpr uint32_t kOtherChanges[] = {
    SYS_close,    SYS_close_range, SYS_fcntl, SYS_ioctl,  SYS_pipe,        SYS_pipe2,       SYS_socketpair,
    SYS_bind,     SYS_connect,     SYS_chdir, SYS_fchdir, SYS_getsockname, SYS_getpeername, SYS_execve,
    SYS_execveat, SYS_unshare,     SYS_setns, SYS_chroot, SYS_pivot_root};

bool asks_to_close_on_exec(const Call& call) {
  switch (call.number) {
    case SYS_openat2:
      return (call.contents[2].as<uint64_t>().value_or(0) & O_CLOEXEC) != 0;
    case SYS_pidfd_open:
    case SYS_pidfd_getfd:
    case SYS_io_uring_setup:
    case SYS_mq_open:
      return true;
    default:
      break;
  }
  for (size_t index = 0; const syscalls::Parameter& parameter : call.signature()->parameters) {
    const uint64_t value = call.arguments[index++];
    if (parameter.constants != nullptr && (value & parameter.constants->close_on_exec()) != 0) return true;
  }
  return false;
}

std::shared_ptr<OpenFile> file_called(std::string name) {
  return name.empty() ? nullptr : std::make_shared<OpenFile>(OpenFile{std::move(name)});
}

// A path that could not be made absolute would pass for another file.
std::shared_ptr<OpenFile> file_opened(const std::string& path, uint64_t flags = 0) {
  if (!path.starts_with('/')) return nullptr;
  return file_called((flags & O_TMPFILE) == O_TMPFILE ? joined_path(path, "(unnamed)") : path);
}

std::string address_in(const Call& call) {
  return syscalls::socket_address_text(as_bytes(call.contents[1].bytes));
}

}  // namespace

bool Descriptors::is_changed_by(const syscalls::Signature& signature) {
  return signature.returns == syscalls::Returns::descriptor ||
         std::ranges::count(kOtherChanges, signature.number) != 0;
}

Descriptors::Table& Descriptors::Thread::table_of(int32_t number) const {
  return number == AT_FDCWD ? *directory : *files;
}

Descriptors::Slot Descriptors::look_up(int32_t tid, int32_t number) {
  std::optional<ProcFiles::Found> found = proc_.look_up(tid, number);
  return {.file = found ? std::make_shared<OpenFile>(std::move(found->file)) : nullptr,
          .since_ns = monotonic_ns(),
          .closes_on_exec = found && found->closes_on_exec,
          .is_looked_up = true};
}

void Descriptors::look_up_process(int32_t pid) {
  const Thread shared;
  const int32_t live = process::live_thread_of(pid);
  for (const int32_t number : ProcFiles::numbers_of(live))
    shared.table_of(number)[number] = look_up(live, number);
  for (const int32_t tid : process::list_threads(pid)) threads_[tid] = shared;
}

Descriptors::Thread& Descriptors::thread_of(const CallOrigin& origin) {
  if (const auto found = threads_.find(origin.tid); found != threads_.end()) return found->second;
  const Thread of_process = threads_[origin.pid];
  return threads_[origin.tid] = of_process;
}

void Descriptors::on_fork(const CallOrigin& parent, int32_t child, bool shares_files, bool shares_directory) {
  const auto copy = [&](std::shared_ptr<Table>& table) {
    table = std::make_shared<Table>(*table);
    std::erase_if(*table, [&](const auto& it) {
      return it.second.is_looked_up && it.second.since_ns > parent.time_ns;
    });
  };
  Thread thread = thread_of(parent);
  if (!shares_files) copy(thread.files);
  if (!shares_directory) copy(thread.directory);
  threads_[child] = std::move(thread);
}

Descriptors::File Descriptors::file_at(int32_t number, bool may_look_up) {
  Table& table = thread_->table_of(number);
  if (const auto found = table.find(number); found != table.end()) {
    return found->second.since_ns <= origin_.entry_ns ? found->second.file : found->second.previous;
  }
  if (may_look_up && (number >= 0 || number == AT_FDCWD)) table[number] = look_up(origin_.tid, number);
  return nullptr;
}

syscalls::Content Descriptors::name_of(File file) {
  if (!file) return {};
  named_.push_back(std::move(file));
  return {trace::ValueStatus::present, named_.back()->name};
}

void Descriptors::assign(int32_t number, File file, bool closes_on_exec) {
  Table& table = thread_->table_of(number);
  if (!file) return void(table.erase(number));
  Slot& slot = table[number];
  slot = {std::move(file), slot.is_looked_up && slot.since_ns > origin_.time_ns ? nullptr : slot.file,
          origin_.time_ns, closes_on_exec};
}

void Descriptors::close(int32_t number) {
  const auto found = thread_->files->find(number);
  if (found == thread_->files->end()) return;
  // Another thread can be given the number, and return, before this one does.
  if (!found->second.is_looked_up && found->second.since_ns > origin_.entry_ns) return;
  thread_->files->erase(found);
}

void Descriptors::close_range(const Call& call) {
  if ((call.arguments[2] & CLOSE_RANGE_UNSHARE) != 0)
    thread_->files = std::make_shared<Table>(*thread_->files);
  std::vector<int32_t> numbers;
  for (const auto& [number, slot] : *thread_->files) {
    const auto value = static_cast<uint32_t>(number);
    if (value >= static_cast<uint32_t>(call.arguments[0]) &&
        value <= static_cast<uint32_t>(call.arguments[1])) {
      numbers.push_back(number);
    }
  }
  for (const int32_t number : numbers) {
    (call.arguments[2] & CLOSE_RANGE_CLOEXEC) != 0 ? set_close_on_exec(number, true) : close(number);
  }
}

void Descriptors::set_close_on_exec(int32_t number, bool closes) {
  const auto found = thread_->files->find(number);
  if (found != thread_->files->end()) found->second.closes_on_exec = closes;
}

// The thread that calls exec takes the id of its process.
void Descriptors::on_exec() {
  Thread thread{std::make_shared<Table>(*thread_->files), thread_->directory};
  std::erase_if(*thread.files, [](const auto& it) { return it.second.closes_on_exec; });
  threads_.erase(origin_.tid);
  thread_ = &(threads_[origin_.pid] = std::move(thread));
}

void Descriptors::on_new_descriptor(Call& call, File file, bool closes_on_exec) {
  call.contents[Call::kResult] = name_of(file);
  assign(static_cast<int32_t>(call.result), std::move(file), closes_on_exec);
}

void Descriptors::on_fcntl(Call& call) {
  const int32_t command = call.int_argument(1);
  if (command == F_SETFD) set_close_on_exec(call.int_argument(0), (call.arguments[2] & FD_CLOEXEC) != 0);
  if (command == F_DUPFD || command == F_DUPFD_CLOEXEC) {
    on_new_descriptor(call, file_at(call.int_argument(0)), command == F_DUPFD_CLOEXEC);
  }
}

void Descriptors::on_pair(const Call& call, size_t index, std::string_view kind) {
  const File file = file_called(std::string(kind) + ":#" + std::to_string(++pairs_));
  for (size_t offset = 0; const auto number = call.contents[index].as<int32_t>(offset);
       offset += sizeof(int32_t)) {
    assign(*number, file, asks_to_close_on_exec(call));
  }
}

Descriptors::File Descriptors::file_made_by(const Call& call) {
  switch (call.number) {
    case SYS_dup:
    case SYS_dup2:
    case SYS_dup3:
      return file_at(call.int_argument(0));
    case SYS_open:
      return file_opened(absolute_path(call, 0), call.arguments[1]);
    case SYS_creat:
      return file_opened(absolute_path(call, 0));
    case SYS_openat:
      return file_opened(absolute_path(call, 1), call.arguments[2]);
    case SYS_openat2:
      return file_opened(absolute_path(call, 1), call.contents[2].as<uint64_t>().value_or(0));
    case SYS_socket:
      return std::make_shared<OpenFile>(
          OpenFile::socket(socket_kind(call.int_argument(0), call.int_argument(1))));
    case SYS_accept:
    case SYS_accept4: {
      const File listener = file_at(call.int_argument(0));
      if (!listener || listener->kind.empty()) return nullptr;
      return std::make_shared<OpenFile>(OpenFile::socket(listener->kind, listener->local, address_in(call)));
    }
    case SYS_memfd_create:
      return file_called("memfd:" + std::string(call.contents[0].bytes));
    default:
      return file_called(std::string(anonymous_file_name(call.number)));
  }
}

void Descriptors::note_socket_address(const Call& call) {
  const bool is_local = call.number == SYS_bind || call.number == SYS_getsockname;
  if (!is_local && call.number != SYS_connect && call.number != SYS_getpeername) return;
  if (!call.contents[1].is_present() || (!call.succeeded() && call.error_number() != EINPROGRESS)) return;
  const File file = file_at(call.int_argument(0));
  if (!file || file->kind.empty()) return;
  *file = OpenFile::socket(file->kind, is_local ? address_in(call) : file->local,
                           is_local ? file->peer : address_in(call));
}

void Descriptors::note_changes(Call& call) {
  const int32_t first = call.int_argument(0);
  switch (call.number) {
    case SYS_close_range:
      return close_range(call);
    case SYS_fcntl:
      return on_fcntl(call);
    case SYS_ioctl:
      if (call.int_argument(1) != FIOCLEX && call.int_argument(1) != FIONCLEX) return;
      return set_close_on_exec(first, call.int_argument(1) == FIOCLEX);
    case SYS_pipe:
    case SYS_pipe2:
      return on_pair(call, 0, "pipe");
    case SYS_socketpair:
      return on_pair(call, 3, socket_kind(first, call.int_argument(1)));
    case SYS_chdir:
      return assign(AT_FDCWD, file_opened(absolute_path(call, 0)));
    case SYS_fchdir:
      return assign(AT_FDCWD, file_at(first));
    case SYS_setns:
    case SYS_chroot:
    case SYS_pivot_root:
      return assign(AT_FDCWD, nullptr);
    case SYS_execve:
    case SYS_execveat:
      return on_exec();
    case SYS_unshare:
      if ((first & CLONE_FILES) != 0) thread_->files = std::make_shared<Table>(*thread_->files);
      if ((first & (CLONE_FS | CLONE_NEWNS | CLONE_NEWUSER)) != 0) {
        thread_->directory = std::make_shared<Table>(*thread_->directory);
      }
      return;
    default:
      if (call.signature()->returns != syscalls::Returns::descriptor) return;
      return on_new_descriptor(call, file_made_by(call), asks_to_close_on_exec(call));
  }
}

void Descriptors::follow(const CallOrigin& origin, Call& call) {
  origin_ = origin;
  thread_ = &thread_of(origin);
  named_.clear();
  // It may have changed anything.
  if (call.is_32_bit) {
    thread_->files->clear();
    thread_->directory->clear();
  }
  const syscalls::Signature* signature = call.signature();
  if (signature == nullptr) return;
  note_socket_address(call);
  const bool is_open = call.number != SYS_close && call.error_number() != EBADF;
  for (size_t index = 0; index < signature->parameters.size(); index++) {
    if (!signature->parameters[index].is_descriptor() || call.int_argument(index) < 0) continue;
    call.contents[index] = name_of(file_at(call.int_argument(index), is_open));
  }
  // Linux frees the descriptor even if close fails.
  if (call.number == SYS_close && call.progress == syscalls::Progress::returned) close(call.int_argument(0));
  if (call.succeeded()) note_changes(call);
}

std::string Descriptors::absolute_path(const Call& call, size_t index) {
  const syscalls::Content& path = call.contents[index];
  if (path.status == trace::ValueStatus::unreadable) return "";
  const bool has_base = index > 0 && call.signature()->parameters[index - 1].form == Form::directory;
  const File base =
      path.bytes.starts_with('/') ? nullptr : file_at(has_base ? call.int_argument(index - 1) : AT_FDCWD);
  return joined_path(base ? base->name : "", path.bytes) + (path.is_truncated() ? "..." : "");
}

}  // namespace weft::capture
