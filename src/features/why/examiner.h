// Turns the report of a failed call into a finding: its causes, or the kind of routine that it is.
#pragma once

#include <unordered_map>

#include "capture/selection.h"
#include "features/why/file_locks.h"
#include "features/why/searches.h"
#include "features/why/views.h"

namespace weft::why {

class Examiner {
 public:
  // `changes` is null if threads are held. It and `plans` must outlive this.
  Examiner(const weft_failure_plans& plans, capture::Selection selection, const weft_failure_state* changes)
      : plans_(plans), selection_(std::move(selection)), changes_(changes) {}

  // Empty if it was no failure of the target's after all, or is not wanted.
  Bytes examine(const weft_report_head& head, ByteView data);
  Views& views() { return views_; }

 private:
  [[nodiscard]] bool is_wanted(const Failure& failure) const;
  Error find_cause(Failure& failure);
  Result<void> examine_carried_error(Failure& failure);
  Result<void> examine_files(Failure& failure);

  const weft_failure_plans& plans_;
  capture::Selection selection_;
  const weft_failure_state* changes_;
  Views views_;
  Searches searches_;
  FileLocks file_locks_;
  std::unordered_map<uint64_t, Bytes> peers_;  // of connections that were begun, by the socket's inode
};

Bytes finding_of(weft_routine routine);

}  // namespace weft::why
