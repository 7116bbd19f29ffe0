#include "features/locks/lock_naming.h"

#include <fmt/format.h>
#include <pthread.h>

#include <algorithm>

#include "features/locks/wrappers.h"
#include "symbols/code_description.h"
#include "symbols/data_names.h"

namespace weft::locks {
namespace {

struct UserLockKind {
  std::string_view name;
  uint64_t size;
};

// By layout::LockKind.
constexpr std::array<UserLockKind, 4> kUserLockKinds = {{{"mutex", sizeof(pthread_mutex_t)},
                                                         {"read", sizeof(pthread_rwlock_t)},
                                                         {"write", sizeof(pthread_rwlock_t)},
                                                         {"spin", sizeof(pthread_spinlock_t)}}};

void drop_inlined_wrappers(trace::Symbol& site) {
  while (site.functions.size() > 1 && is_lock_wrapper(site.functions.front())) {
    site.functions.erase(site.functions.begin());
    if (!site.lines.empty()) site.lines.erase(site.lines.begin());
  }
}

class LockNamer {
 public:
  explicit LockNamer(const recording::InstrumentOutput& output) : output_(output) {}

  LockReport name(const LockSums& sums) {
    table_.lost = sums.lost;
    for (const auto& [key, row] : sums.rows) {
      const layout::LockCounts& it = row.counts;
      if ((it.count | it.holds | it.contended | it.blocked_others | it.failed_tries) != 0)
        add_lock_counts(counts_[row_of(key)], it);
    }
    for (const LockSums::Open& it : sums.still_open()) {
      table_.open.push_back(
          {row_of(it.key), it.tid, it.is_waiting, nanoseconds(it.until - std::min(it.since, it.until))});
    }
    for (const auto& [row, counts] : counts_) fill(table_.rows[row], counts);
    return std::move(table_);
  }

 private:
  [[nodiscard]] uint64_t nanoseconds(uint64_t ticks) const {
    return static_cast<uint64_t>(std::min(static_cast<double>(ticks) / output_.ticks_per_ns, 0x1p63));
  }

  void fill(LockTotals& row, const layout::LockCounts& counts) const {
    row.count = counts.count;
    row.holds = counts.holds;
    row.hold_total_ns = nanoseconds(counts.hold_total);
    row.hold_max_ns = nanoseconds(counts.hold_max);
    row.contended = counts.contended;
    row.wait_total_ns = nanoseconds(counts.wait_total);
    row.wait_max_ns = nanoseconds(counts.wait_max);
    row.blocked_others = counts.blocked_others;
    row.blocked_others_ns = nanoseconds(counts.blocked_others_total);
    row.failed_tries = counts.failed_tries;
    row.timeouts = counts.timeouts;
  }

  [[nodiscard]] trace::Symbol describe(trace::AddressSpaceId space, RuntimeAddress address) const {
    if (address.value == layout::kUnseenHolder) return {};
    const auto lock = output_.lock_modules();
    trace::Symbol site;
    uint64_t number = address.value;
    if (const recording::LoadedImage* image = output_.image_at(space, address - 1)) {
      const FileAddress after = image->image.bias.to_file(address);
      site = symbols::describe_code(image->module(), after - 1);
      site.module = image->module().file_name();
      number = after.value;
    }
    site.address = address;
    drop_inlined_wrappers(site);
    if (site.functions.empty()) site.functions = {fmt::format("{:#x}", number)};
    return site;
  }

  // The compiler makes several calls of one line, by unrolling and inlining.
  uint32_t site_of(trace::AddressSpaceId space, RuntimeAddress address) {
    const auto [known, is_new] = site_at_.try_emplace({space, address});
    if (!is_new) return known->second;
    trace::Symbol site = describe(space, address);
    const trace::SourceLine line = site.lines.empty() ? trace::SourceLine{} : site.lines.front();
    const auto [same, is_first] = site_on_line_.try_emplace(
        {site.module, site.functions.empty() ? "" : site.functions.front(), line.file, line.line},
        static_cast<uint32_t>(table_.sites.size()));
    if (is_first) table_.sites.push_back(std::move(site));
    return known->second = same->second;
  }

  std::string name_of_lock(const LockSums::Key& key, uint64_t size) {
    const auto lock = output_.lock_modules();
    const RuntimeAddress address(key.lock);
    const recording::LoadedImage* image = output_.image_at(key.space, address);
    return image != nullptr ? data_.name(image->image, image->image.bias.to_file(address), size) : "";
  }

  uint32_t row_of(const LockSums::Key& key) {
    const size_t kind = (key.site >> layout::kLockKindShift) % kUserLockKinds.size();
    const uint32_t site = site_of(key.space, RuntimeAddress(key.site & layout::kSiteAddressMask));
    // In time, one address can be the locks of several libraries.
    std::string name = name_of_lock(key, kUserLockKinds.at(kind).size);
    const auto [known, is_new] =
        row_at_.try_emplace({key.pid, key.lock, kind, site, name}, static_cast<uint32_t>(table_.rows.size()));
    if (is_new) {
      table_.rows.push_back({key.pid, RuntimeAddress(key.lock), std::move(name),
                             std::string(kUserLockKinds.at(kind).name), site});
    }
    return known->second;
  }

  const recording::InstrumentOutput& output_;
  LockReport table_;
  symbols::DataNames data_;
  std::map<uint32_t, layout::LockCounts> counts_;
  std::map<std::pair<trace::AddressSpaceId, RuntimeAddress>, uint32_t> site_at_;
  std::map<std::tuple<std::string, std::string, std::string, uint32_t>, uint32_t> site_on_line_;
  std::map<std::tuple<int32_t, uint64_t, size_t, uint32_t, std::string>, uint32_t> row_at_;
};

}  // namespace

LockReport name_locks(const LockSums& sums, const recording::InstrumentOutput& output) {
  return LockNamer(output).name(sums);
}

}  // namespace weft::locks
