#include <algorithm>
#include <mutex>

#include "features/locks/c_library.h"
#include "features/locks/lock_naming.h"
#include "features/locks/locks.h"
#include "features/locks/other_waits.h"
#include "features/locks/wrappers.h"
#include "features/locks/x86_64/lock_work.h"

namespace weft::locks {
namespace {

using layout::LockKind;
using LockAction = codegen::LockFunction::Action;

struct KnownLockFunction {
  std::string_view name;
  LockAction action;
  LockKind kind = LockKind::mutex;
};

// mtx_unlock is left out, since it always goes through pthread_mutex_unlock.
constexpr KnownLockFunction kLockFunctions[] = {
    {"pthread_mutex_lock", LockAction::waits},
    {"pthread_mutex_timedlock", LockAction::waits},
    {"pthread_mutex_clocklock", LockAction::waits},
    {"pthread_mutex_trylock", LockAction::tries},
    {"pthread_mutex_unlock", LockAction::releases},
    {"pthread_cond_wait", LockAction::awaits_condition},
    {"pthread_cond_timedwait", LockAction::awaits_condition},
    {"pthread_cond_clockwait", LockAction::awaits_condition},
    {"pthread_rwlock_rdlock", LockAction::waits, LockKind::read},
    {"pthread_rwlock_timedrdlock", LockAction::waits, LockKind::read},
    {"pthread_rwlock_clockrdlock", LockAction::waits, LockKind::read},
    {"pthread_rwlock_tryrdlock", LockAction::tries, LockKind::read},
    {"pthread_rwlock_wrlock", LockAction::waits, LockKind::write},
    {"pthread_rwlock_timedwrlock", LockAction::waits, LockKind::write},
    {"pthread_rwlock_clockwrlock", LockAction::waits, LockKind::write},
    {"pthread_rwlock_trywrlock", LockAction::tries, LockKind::write},
    {"pthread_rwlock_unlock", LockAction::releases, LockKind::write},
    {"pthread_spin_lock", LockAction::waits, LockKind::spin},
    {"pthread_spin_trylock", LockAction::tries, LockKind::spin},
    {"pthread_spin_unlock", LockAction::releases, LockKind::spin},
    {"mtx_lock", LockAction::waits},
    {"mtx_timedlock", LockAction::waits},
    {"mtx_trylock", LockAction::tries},
    {"cnd_wait", LockAction::awaits_condition},
    {"cnd_timedwait", LockAction::awaits_condition},
};

// A static program may have only the name that the library itself calls.
std::optional<FileAddress> find_lock_function(const symbols::Module& module, std::string_view name) {
  const std::optional<FileAddress> address = module.find_symbol(name);
  return address ? address : module.find_symbol("__" + std::string(name));
}

class LockInstrument final : public recording::Instrument {
 public:
  [[nodiscard]] uint32_t area_size() const override { return sizeof(layout::ThreadLocks); }
  [[nodiscard]] uint64_t common_area_size() const override { return sizeof(layout::CommonLocks); }
  [[nodiscard]] std::shared_ptr<const codegen::BuiltInRoutines> routines() const override {
    return codegen::lock_routines();
  }

  [[nodiscard]] bool finds_functions() const override { return true; }

  Result<std::vector<recording::Match>> find_functions(std::span<const recording::LoadedImage* const> images,
                                                       bool must_find) override {
    std::vector<recording::Match> matches;
    for (const recording::LoadedImage* image : images) {
      if (!holds_c_library(*image)) continue;
      for (const KnownLockFunction& known : kLockFunctions) {
        if (const std::optional<FileAddress> address = find_lock_function(image->module(), known.name)) {
          matches.push_back(
              {image, {symbols::CodeSite::Kind::function_entry, *address, std::string(known.name)}});
        }
      }
    }
    if (matches.empty() && must_find)
      return error("locks.no_functions", {{"path", images.front()->module().path()}});
    return matches;
  }

  Result<recording::FunctionWork> work_for(uint32_t /*probe*/, const recording::Match& function,
                                           const recording::DefineSchema& /*define*/) override {
    const KnownLockFunction& known =
        *std::ranges::find(kLockFunctions, function.site.function, &KnownLockFunction::name);
    return recording::FunctionWork{
        .on_entry =
            codegen::lock_entry_work({known.action, known.kind, is_musl_library(function.image->module())}),
        .on_exit = known.action != LockAction::releases ? codegen::lock_exit_work() : nullptr,
        .follows_jumps = true};
  }

  std::vector<recording::SupportWork> support_in(const recording::LoadedImage& image) override {
    return other_wait_sites(image);
  }

  [[nodiscard]] uint64_t inherited_common_from() const override {
    return offsetof(layout::CommonLocks, wrapper_calls);
  }

  void prepare_common_area(std::span<uint8_t> area,
                           std::span<const recording::LoadedImage* const> fresh) override {
    publish_lock_wrappers(fresh, *reinterpret_cast<layout::CommonLocks*>(area.data()));
  }

  [[nodiscard]] bool keeps_addresses() const override { return true; }

  void retire_addresses(const recording::ThreadArea& thread,
                        const std::function<bool(RuntimeAddress)>& is_replaced) override {
    const std::scoped_lock lock(mutex_);
    ended_.move_rows(thread, baselines_[thread.tid], is_replaced);
  }

  void end_thread(const recording::ThreadArea& thread, uint64_t ticks) override {
    const std::scoped_lock lock(mutex_);
    ended_.add_thread(thread, baselines_[thread.tid], ticks);
    LockSums::forget_rows(thread);
    baselines_.erase(thread.tid);
    other_waits_.end_thread(thread);
  }

  void reset(std::span<const recording::ThreadArea> live) override {
    const std::scoped_lock lock(mutex_);
    ended_ = {};
    other_waits_.reset(live);
    for (const recording::ThreadArea& thread : live) baselines_[thread.tid] = LockSums::take_baseline(thread);
  }

  void report(std::span<const recording::ThreadArea> live,
              const recording::InstrumentOutput& output) override {
    const LockSums sums = sums_with(live);
    add_tables(output.tables, name_locks(sums, output));
    output.summary.probes.front().lost_table_full = sums.lost;
    if (sums.lost != 0) output.summary.notices.push_back(error("locks.table_full", {{"count", sums.lost}}));
    other_waits_.report(live, output.summary);
  }

 private:
  LockSums sums_with(std::span<const recording::ThreadArea> live) {
    const std::scoped_lock lock(mutex_);
    LockSums sums = ended_;
    for (const recording::ThreadArea& thread : live)
      sums.add_thread(thread, baselines_[thread.tid], read_ticks());
    return sums;
  }

  std::mutex mutex_;
  LockSums ended_;  // also the rows of libraries that are gone
  std::map<int32_t, LockSums::Baseline> baselines_;
  OtherWaits other_waits_;
};

}  // namespace

void add_user_locks(recording::Options& options) {
  options.probes.push_back(lang::built_in_probe({.text = "locks"}, {}));
  options.instrument = std::make_shared<LockInstrument>();
}

}  // namespace weft::locks
