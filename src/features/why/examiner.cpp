#include "features/why/examiner.h"

#include "capture/open_files.h"
#include "features/why/captures.h"
#include "features/why/rules.h"
#include "features/why/walker.h"
#include "syscalls/failure_record.h"

namespace weft::why {
namespace {

constexpr size_t kMostPeers = 1 << 16;

bool is_doubt(const Error& cause) {
  return is_unknown(cause) || cause.name == "why.changed_since" || cause.name == "why.namespace_gone" ||
         cause.name == "why.not_looked_at";
}

bool finds_no_file(const Error& cause) {
  return cause.name == "why.missing" || cause.name == "why.no_search_permission";
}

// Any file may hold bytes that look like netlink's.
bool is_false_alarm(const Failure& failure) {
  return failure.call.succeeded() && !failure.is_call({__NR_getsockopt}) &&
         !(S_ISSOCK(failure.scene.files[WEFT_FIRST_FILE].mode) &&
           failure.name_of(WEFT_FIRST_FILE) == "NETLINK");
}

Result<void> examine_without_files(Failure& failure) {
  WEFT_TRY(examine_descriptors(failure));
  WEFT_TRY(examine_limits(failure));
  WEFT_TRY(examine_memory(failure));
  WEFT_TRY(examine_other_process(failure));
  WEFT_TRY(examine_perf_event(failure));
  WEFT_TRY(examine_bpf(failure));
  const auto number = static_cast<int>(failure.head.error);
  if (number == EINTR || syscalls::is_restart_code(number)) return inferred(error("why.interrupted"));
  if (number == ECHILD) return inferred(error("why.no_child"));
  if (number == ENOSYS && failure.scene.seccomp_mode == 0)
    return inferred(error("why.no_such_call", {{"call", failure.call.name()}}));
  return {};
}

}  // namespace

Bytes finding_of(weft_routine routine) {
  const Folded folded{routine};
  return {bytes_of(folded).begin(), bytes_of(folded).end()};
}

Result<void> Examiner::examine_carried_error(Failure& failure) {
  if (!failure.is_call({__NR_getsockopt})) return examine_netlink_reply(failure);
  const auto peer = peers_.extract(failure.scene.files[WEFT_FIRST_FILE].inode);
  return peer ? examine_connection(failure, peer.mapped()) : Result<void>();
}

Result<void> Examiner::examine_files(Failure& failure) {
  Walker walker(failure, views_);
  Result<void> found = examine_socket(walker);
  if (found) found = examine_paths(walker);
  if (!found && !is_doubt(found.error())) {
    walker.note_links();
    return found;
  }
  failure.notes.clear();
  WEFT_TRY(examine_privileges(failure));
  if (!found || !failure.is(EACCES) || failure.plan.paths[0] == WEFT_NO_ARGUMENT) return found;
  Error cause = unknown_cause();
  cause.fields.emplace_back("permitted", failure.text_at(failure.plan.paths[0]).value_or(""));
  return cause;
}

Error Examiner::find_cause(Failure& failure) {
  Result<void> found;
  if (failure.call.succeeded()) {
    found = examine_carried_error(failure);
  } else if (failure.call.signature() != nullptr) {
    found = file_locks_.examine(failure);
    if (found) found = examine_without_files(failure);
    if (found) found = examine_files(failure);
  }
  Error cause = found ? unknown_cause() : found.error();
  if (!is_unknown(cause)) return cause;
  if (failure.scene.seccomp_mode != 0) cause.fields.emplace_back("seccomp_mode", failure.scene.seccomp_mode);
  return inferred(cause);
}

bool Examiner::is_wanted(const Failure& failure) const {
  const auto names_wanted_path = [&](size_t slot) {
    const std::string base = failure.name_of(slot);
    if (failure.plan.paths[slot] == WEFT_NO_ARGUMENT)
      return failure.plan.files[slot] != WEFT_NO_ARGUMENT && selection_.wants_path(base);
    const std::string path = failure.text_at(failure.plan.paths[slot]).value_or("");
    return selection_.wants_path(path) || selection_.wants_path(capture::joined_path(base, path));
  };
  return selection_.wants(failure.call.signature()) &&
         (!selection_.has_paths() || names_wanted_path(WEFT_FIRST_FILE) ||
          names_wanted_path(WEFT_SECOND_FILE));
}

Bytes Examiner::examine(const weft_report_head& head, ByteView data) {
  Failure failure(plans_, head, data, changes_);
  if (is_false_alarm(failure)) return {};
  const bool folds = plans_.wants_routine == 0;
  if (failure.is_call({__NR_connect}) && (failure.is(EINPROGRESS) || failure.is(EALREADY))) {
    if (peers_.size() >= kMostPeers) peers_.clear();
    const ByteView peer = as_bytes(failure.content("addr").bytes);
    peers_[failure.scene.files[WEFT_FIRST_FILE].inode].assign(peer.begin(), peer.end());
    if (folds) return finding_of(WEFT_WOULD_BLOCK);
  }
  if (const weft_routine routine = folds ? searches_.routine_of(failure) : WEFT_NOT_ROUTINE)
    return finding_of(routine);

  if (!is_wanted(failure)) return {};

  syscalls::FailedCall failed{failure.call, static_cast<int>(head.error), {find_cause(failure)}};
  failed.causes.insert(failed.causes.end(), failure.notes.begin(), failure.notes.end());
  if (finds_no_file(failed.causes.front()) && searches_.is_in_command_path(failure)) {
    // That search is weft's own.
    if (head.is_launching != 0) return {};
    if (folds && searches_.is_step_to_command(failure, views_)) return finding_of(WEFT_COMMAND_SEARCH);
  }
  for (Error& cause : failed.causes) {
    if (cause.find("evidence") == nullptr) cause.fields.emplace_back("evidence", "observed");
  }
  return syscalls::failure_record(std::move(failed));
}

}  // namespace weft::why
