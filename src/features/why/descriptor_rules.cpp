// After the kernel's fs/file.c and fs/read_write.c.
#include <sys/resource.h>

#include "features/why/rules.h"
#include "features/why/walker.h"

namespace weft::why {
namespace {

using syscalls::Effect;
using syscalls::Form;

Result<void> check_descriptor_limit(const Failure& failure) {
  const int64_t limit = amount(failure.soft_limit(RLIMIT_NOFILE));
  const int64_t hard_limit = amount(failure.scene.limits[RLIMIT_NOFILE].hard);
  // These three also give EMFILE for a limit of their own.
  if (failure.is(EMFILE) && !failure.is_call({__NR_inotify_init, __NR_inotify_init1, __NR_fanotify_init}))
    return error("why.too_many_descriptors",
                 {{"value", limit + 1}, {"limit", limit}, {"hard_limit", hard_limit}});
  if (failure.is(ENFILE)) return inferred(error("why.too_many_files_in_system"));

  const int command = failure.call.int_argument(1);
  const bool names_lowest = failure.is_call({__NR_fcntl}) && failure.is(EINVAL) &&
                            (command == F_DUPFD || command == F_DUPFD_CLOEXEC);
  const int64_t wanted = failure.call.int_argument(names_lowest ? 2 : 1);
  if ((names_lowest || (failure.is_call({__NR_dup2, __NR_dup3}) && failure.is(EBADF))) && wanted >= limit)
    return error("why.descriptor_above_limit", {{"value", wanted}, {"limit", limit}});
  return {};
}

// An absolute path has no use for its directory, and dup2 none for an open second descriptor.
bool is_used(const Failure& failure, size_t index) {
  if (failure.is_call({__NR_dup2, __NR_dup3})) return index == 0;
  if (failure.call.signature()->parameters[index].form != Form::directory) return true;
  return failure.call.int_argument(index) != AT_FDCWD &&
         !failure.call.contents[index + 1].bytes.starts_with('/');
}

Result<void> check_is_open(const Failure& failure, size_t slot, size_t index) {
  const weft_file& file = failure.scene.files[slot];
  const int number = failure.call.int_argument(index);
  if (number < 0 || file.state == WEFT_FILE_CLOSED) return error("why.not_open", {{"descriptor", number}});
  if (file.state != WEFT_FILE_OPEN) return {};
  const syscalls::Signature& signature = *failure.call.signature();
  const syscalls::Parameter& parameter = signature.parameters[index];
  const uint32_t access = file.open_flags & O_ACCMODE;
  Error cause;
  if ((file.open_flags & O_PATH) != 0 && parameter.form == Form::descriptor) {
    cause = error("why.only_located");
  } else if (access == O_WRONLY && (signature.effect == Effect::reads || parameter.name == "in_fd")) {
    cause = error("why.not_open_for_reading");
  } else if (access == O_RDONLY && (signature.effect == Effect::writes || parameter.name == "out_fd")) {
    cause = error("why.not_open_for_writing");
  } else {
    return {};
  }
  cause.fields = {{"descriptor", number}, {"path", failure.name_of(slot)}};
  return cause;
}

Result<void> check_file_size(const Failure& failure) {
  const weft_file& file = failure.scene.files[WEFT_FIRST_FILE];
  const int64_t limit = amount(failure.soft_limit(RLIMIT_FSIZE));
  const int64_t offset =
      failure.is_call({__NR_write, __NR_writev}) ? file.position : amount(failure.argument("offset"));
  int64_t size = 0;
  if (failure.call.signature()->effect == Effect::writes) {
    // A write that starts below the limit is only cut short.
    const int64_t start = (file.open_flags & O_APPEND) != 0 ? file.size : offset;
    if (start >= limit)
      size = amount(static_cast<uint64_t>(start) +
                    std::max<uint32_t>(static_cast<uint32_t>(failure.argument("count")), 1));
  } else {
    size = amount(static_cast<uint64_t>(offset) + static_cast<uint64_t>(amount(failure.argument("length"))));
  }
  if (size <= limit) return {};
  const std::string path =
      failure.is_call({__NR_truncate}) ? failure.text_at(0).value_or("") : failure.name_of(WEFT_FIRST_FILE);
  return error("why.file_size_limit", {{"path", path}, {"value", size}, {"limit", limit}});
}

Result<void> check_kind(const Failure& failure) {
  const weft_file& file = failure.scene.files[WEFT_FIRST_FILE];
  const std::string name = failure.name_of(WEFT_FIRST_FILE);
  const bool is_stream = S_ISFIFO(file.mode) || S_ISSOCK(file.mode);
  if (failure.is(EISDIR) && S_ISDIR(file.mode)) return error("why.is_a_directory", {{"path", name}});
  if (failure.is(ENOSPC) && failure.call.signature()->effect == Effect::writes)
    return inferred(error("why.no_space", {{"path", name}}));
  Error cause;
  if (failure.is(ENOTSOCK) && !S_ISSOCK(file.mode)) cause = error("why.not_a_socket");
  if (failure.is(ESPIPE) && (is_stream || S_ISCHR(file.mode))) cause = error("why.cannot_seek");
  if (failure.is(ENOTTY) && !S_ISCHR(file.mode) &&
      weft_routine_of(failure.call.number, ENOTTY, 0, failure.call.arguments[1]) == WEFT_FEATURE_TEST) {
    cause = error("why.not_a_terminal");
  }
  if (failure.is(EPIPE) && is_stream) cause = inferred(error("why.no_reader"));
  if (failure.is(ENOTCONN) && S_ISSOCK(file.mode)) cause = inferred(error("why.not_connected"));
  if (failure.is(EAGAIN) && (file.open_flags & O_NONBLOCK) != 0) cause = error("why.would_block");
  if (cause.name.empty()) return {};
  cause.fields.emplace_back("descriptor", failure.call.int_argument(failure.plan.files[WEFT_FIRST_FILE]));
  cause.fields.emplace_back("type", type_name(file.mode));
  return cause;
}

}  // namespace

Result<void> examine_descriptors(const Failure& failure) {
  WEFT_TRY(check_descriptor_limit(failure));
  for (size_t slot = 0; failure.is(EBADF) && slot < WEFT_ROOT_FILE; slot++) {
    const size_t index = failure.plan.files[slot];
    if (index < WEFT_CALL_ARGUMENTS && is_used(failure, index)) WEFT_TRY(check_is_open(failure, slot, index));
  }
  if (failure.is(EFBIG)) WEFT_TRY(check_file_size(failure));
  const size_t first = failure.plan.files[WEFT_FIRST_FILE];
  const bool acts_on_descriptor = first < WEFT_CALL_ARGUMENTS &&
                                  failure.call.signature()->parameters[first].form == Form::descriptor &&
                                  failure.scene.files[WEFT_FIRST_FILE].state == WEFT_FILE_OPEN;
  // With two descriptors, either may be at fault.
  return acts_on_descriptor && failure.plan.files[WEFT_SECOND_FILE] >= WEFT_CALL_ARGUMENTS
             ? check_kind(failure)
             : Result<void>();
}

}  // namespace weft::why
