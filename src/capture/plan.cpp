#include "capture/plan.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>

#include "capture/descriptors.h"

namespace weft::capture {
namespace {

using syscalls::Form;
using trace::ValueStatus;

constexpr uint16_t kPollListBytes = 16 * 8;

std::pair<weft_copy_method, uint16_t> way_to_copy(const syscalls::Parameter& parameter,
                                                  uint16_t buffer_bytes) {
  const auto buffer = [&](weft_copy_method method) {
    return std::pair(buffer_bytes != 0 ? method : WEFT_COPY_NOTHING, buffer_bytes);
  };
  switch (parameter.form) {
    case Form::path:
    case Form::string:
      return {WEFT_COPY_STRING, WEFT_LARGEST_COPY};
    case Form::strings:
      return {WEFT_COPY_STRINGS, WEFT_LARGEST_COPY};
    case Form::buffer:
      return buffer(WEFT_COPY_BUFFER);
    case Form::io_vector:
      return buffer(WEFT_COPY_IO_VECTOR);
    case Form::message:
      return buffer(WEFT_COPY_MESSAGE);
    case Form::message_vector:
      return {WEFT_COPY_MESSAGE_LENGTHS, sizeof(uint64_t)};
    case Form::returned_path:
      return {WEFT_COPY_BUFFER, WEFT_LARGEST_COPY};
    case Form::socket_address:
      return {parameter.is_output ? WEFT_COPY_FILLED_ADDRESS : WEFT_COPY_BUFFER, sizeof(sockaddr_storage)};
    case Form::poll_list:
      return {WEFT_COPY_POLL_LIST, kPollListBytes};
    case Form::fcntl_argument:
      return {WEFT_COPY_LOCK, sizeof(struct flock)};
    case Form::descriptor_pair:
      return {WEFT_COPY_STRUCT, 2 * sizeof(int)};
    case Form::stat:
      return {WEFT_COPY_STRUCT, sizeof(struct stat)};
    case Form::statx:
      return {WEFT_COPY_STRUCT, sizeof(struct statx)};
    case Form::timespec:
    case Form::timeval:
      return {WEFT_COPY_STRUCT, sizeof(timespec)};
    case Form::wait_status:
      return {WEFT_COPY_STRUCT, sizeof(int)};
    case Form::resource_limit:
      return {WEFT_COPY_STRUCT, sizeof(rlimit)};
    case Form::epoll_event:
      return {WEFT_COPY_STRUCT, sizeof(epoll_event)};
    // The kernel's forms of these are counted in words.
    case Form::signal_set:
      return {WEFT_COPY_STRUCT, 1 * 8};
    case Form::open_how:
      return {WEFT_COPY_STRUCT, 3 * 8};
    case Form::signal_action:
      return {WEFT_COPY_STRUCT, 4 * 8};
    case Form::clone_arguments:
      return {WEFT_COPY_STRUCT, 5 * 8};
    default:
      return {WEFT_COPY_NOTHING, 0};
  }
}

void plan_copies(weft_call_plan& plan, const syscalls::Signature& signature, uint16_t buffer_bytes) {
  size_t count = 0;
  for (size_t index = 0; index < signature.parameters.size() && count < WEFT_CALL_COPIES; index++) {
    const syscalls::Parameter& parameter = signature.parameters[index];
    const auto [method, limit] = way_to_copy(parameter, buffer_bytes);
    if (method == WEFT_COPY_NOTHING) continue;
    plan.copies[count++] = {static_cast<uint8_t>(method), static_cast<uint8_t>(index & 7),
                            parameter.is_output, limit};
  }
}

}  // namespace

weft_capture_plan plan_capture(const Selection& selection, uint16_t buffer_bytes, bool follows_children) {
  const bool follows_descriptors = std::ranges::any_of(
      syscalls::all_signatures(), [&](const auto& it) { return selection.wants(&it) && it.names_files(); });
  weft_capture_plan plan{.wants_only_failures = selection.failed_only(),
                         .follows_descriptors = follows_descriptors,
                         .follows_children = follows_children};
  for (uint32_t number = 0; weft_call_plan & call : plan.calls) {
    const syscalls::Signature* signature = syscalls::signature_of(number++);
    call.is_wanted = selection.wants(signature);
    if (signature == nullptr) continue;
    call.changes_descriptors = follows_descriptors && Descriptors::is_changed_by(*signature);
    call.never_returns = signature->returns == syscalls::Returns::never;
    plan_copies(call, *signature, buffer_bytes);
  }
  plan.calls[WEFT_PLAN_OF_32_BIT_CALLS].changes_descriptors = follows_descriptors;
  return plan;
}

syscalls::Call call_from(const weft_capture_plan& plan, const weft_call_head& head, ByteView data) {
  syscalls::Call call{.number = head.number,
                      .is_32_bit = head.is_32_bit != 0,
                      .progress = static_cast<syscalls::Progress>(head.kind),
                      .result = head.kind == WEFT_CALL_RETURNED ? head.result : 0};
  const weft_call_plan& call_plan = *weft_plan_of(&plan, head.number, head.is_32_bit);
  if (head.entry_ns != 0 && call_plan.never_returns == 0) call.duration_ns = head.time_ns - head.entry_ns;
  std::ranges::copy(head.arguments, call.arguments.begin());
  for (size_t index = 0; index < WEFT_CALL_COPIES; index++) {
    const uint8_t status = head.statuses[index];
    if (status == WEFT_NOT_COPIED) continue;
    call.contents[call_plan.copies[index].argument] = {
        status == WEFT_COPIED     ? ValueStatus::present
        : status == WEFT_COPY_CUT ? ValueStatus::truncated
                                  : ValueStatus::unreadable,
        as_text(slice(data, head.offsets[index], head.sizes[index]).value_or(ByteView{}))};
  }
  if (call.is_32_bit && call.error_number() == 0) call.result &= UINT32_MAX;
  if (call.is_32_bit) return call;
  // getcwd counts its terminator, and wait4 stores no status if no child has changed.
  std::string_view& first = call.contents[0].bytes;
  if (call.number == SYS_getcwd) first = first.substr(0, first.find('\0'));
  if (call.number == SYS_wait4 && call.result == 0) call.contents[1] = {};
  return call;
}

}  // namespace weft::capture
