// The totals of `weft locks`, and the tables that they become.
#pragma once

#include "outputs/view.h"

namespace weft::locks {

// One lock as one site has taken it.
struct LockTotals {
  int32_t pid = 0;  // 0 for the kernel's
  RuntimeAddress address;
  std::string name;       // empty if it has none
  std::string kind;       // "mutex", "read", "write", "spin", or one of the kernel's
  uint32_t site = 0;      // a place in LockReport::sites
  bool has_holds = true;  // or else only its waits are known

  uint64_t count = 0;
  uint64_t holds = 0;  // those that have ended, without the inner ones of a recursion
  uint64_t hold_total_ns = 0;
  uint64_t hold_max_ns = 0;
  uint64_t contended = 0;
  uint64_t wait_total_ns = 0;
  uint64_t wait_max_ns = 0;
  uint64_t blocked_others = 0;
  uint64_t blocked_others_ns = 0;
  uint64_t failed_tries = 0;
  uint64_t timeouts = 0;
};

// A hold or a wait that has not ended.
struct OpenLock {
  uint32_t row = 0;  // a place in LockReport::rows
  int32_t tid = 0;
  bool is_waiting = false;
  uint64_t duration_ns = 0;
};

struct LockReport {
  bool is_in_kernel = false;
  std::vector<trace::Symbol> sites;  // one without functions stands for a site that was not seen
  std::vector<LockTotals> rows;
  std::vector<OpenLock> open;
  uint64_t lost = 0;  // acquisitions and waits that are in no row
};

// The tables `lock` and `open_lock` begin alike.
enum LockColumn : uint8_t {
  kName,
  kSymbol,
  kKind,
  kSite,
  kAddress,
  kPid,
  kOffset,
  kCount,
  kContended,
  kWait,
  kLongestWait,
  kHold,
  kMeanHold,
  kLongestHold,
  kBlocked,
  kBlockedTime,
  kFailedTries,
  kTimeouts,
  kHolds,
  kThread = kCount,
  kOpenFor,
  kState,
};
// Of the closing table `locks`, which has one row.
enum ClosingColumn : uint8_t { kIsInKernel, kLocks, kAcquisitions, kWaits, kLost };

using LockIdentity = std::pair<uint64_t, uint64_t>;
inline LockIdentity lock_in(const trace::Row& row) { return {row[kPid].count(), row[kAddress].count()}; }

// The rows of a lock stay together. Those with the most waiting come first, then those held longest.
void rank(std::vector<trace::Row>& rows);

void add_tables(trace::TableList& tables, const LockReport& report);
std::optional<trace::TableList> upgrade(std::string_view subcommand, std::span<const trace::OldTotals> old);
std::unique_ptr<outputs::View> make_view();

}  // namespace weft::locks
