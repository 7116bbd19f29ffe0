#include "analysis/lock_order.h"
#include "analysis/profile_feeders.h"

namespace weft::analysis {
namespace {

using trace::LockTotals;

struct LockMeasure {
  std::string_view name;
  StackProfile::Unit unit;
  uint64_t LockTotals::*value;
};

constexpr std::array<LockMeasure, 5> kLockMeasures = {
    {{"wait", StackProfile::Unit::nanoseconds, &LockTotals::wait_total_ns},
     {"hold", StackProfile::Unit::nanoseconds, &LockTotals::hold_total_ns},
     {"blocking", StackProfile::Unit::nanoseconds, &LockTotals::blocked_others_ns},
     {"count", StackProfile::Unit::count, &LockTotals::count},
     {"contended", StackProfile::Unit::count, &LockTotals::contended}}};

// A stack is the lock, as if its site had called it.
class LockFeeder final : public ProfileFeeder {
 public:
  void take(const trace::Item& item, StackProfileBuilder& /*builder*/) override {
    const auto* interim = std::get_if<trace::Interim>(&item);
    const trace::Summary* summary =
        interim != nullptr && interim->summary ? &*interim->summary : std::get_if<trace::Summary>(&item);
    if (summary != nullptr && summary->locks) table_ = summary->locks;
  }

  void finish(StackProfileBuilder& builder) override {
    if (!table_) return;
    builder.profile().main_measure = builder.measure(kLockMeasures[0].name, kLockMeasures[0].unit);
    for (const LockTotals& row : table_->rows) {
      trace::Symbol site = table_->sites[row.site];
      if (site.functions.empty()) site.functions = {"[unknown]"};
      const size_t stack = builder.stack(
          {builder.location({.address = row.address, .functions = {lock_name(row)}, .module = "[locks]"}),
           builder.location(site)});
      for (const LockMeasure& measure : kLockMeasures)
        builder.add(stack, builder.measure(measure.name, measure.unit),
                    static_cast<int64_t>(row.*measure.value));
    }
  }

 private:
  std::optional<trace::LockTable> table_;
};

}  // namespace

std::unique_ptr<ProfileFeeder> make_lock_feeder() { return std::make_unique<LockFeeder>(); }

}  // namespace weft::analysis
