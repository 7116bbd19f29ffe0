// Runs the WallSampler on a thread of its own, so that it keeps time while the collector reads debug
// information.
#include <condition_variable>
#include <mutex>
#include <random>
#include <thread>

#include "base/clock.h"
#include "features/profile/wall_sampler.h"
#include "kernel/children.h"
#include "kernel/seizing.h"

namespace weft::profiling {
namespace {

// While the output blocks, the looks wait. The next one then stands for all that time.
constexpr size_t kMostUnread = 1 << 18;

class WallCapture final : public Sampler {
 public:
  WallCapture(std::unique_ptr<threads::Stopper> stopper, const std::vector<int32_t>& pids, uint64_t period_ns,
              const kernel::SourceContext& context)
      : sampler_(std::move(stopper), pids, context),
        known_(pids.begin(), pids.end()),
        period_ns_(period_ns),
        follows_(context.follow) {}
  WallCapture(const WallCapture&) = delete;
  WallCapture& operator=(const WallCapture&) = delete;
  ~WallCapture() override { end(); }

  kernel::Source::Progress read(std::vector<Observation>& observations) override {
    const std::scoped_lock lock(mutex_);
    if (!thread_.joinable() && !is_stopped_) thread_ = std::thread([this] { run(); });
    std::ranges::move(std::exchange(unread_, {}), std::back_inserter(observations));
    return {complete_until_ns_};
  }

  void set_paused(bool paused) override {
    const std::scoped_lock lock(mutex_);
    is_paused_ = paused;
    changed_.notify_one();
  }

  void stop() override { end(); }

  Result<bool> add_process(int32_t pid) override {
    if (known_.contains(pid)) return false;
    WEFT_TRY(process::check_can_seize(pid));
    known_.insert(pid);
    const std::scoped_lock lock(mutex_);
    newcomers_.push_back(pid);
    return true;
  }

  [[nodiscard]] bool has_live_thread() const override { return has_processes_; }
  [[nodiscard]] uint64_t lost() const override { return 0; }
  [[nodiscard]] std::optional<uint64_t> unsampled_ns() const override { return 0; }

  void add_notices(std::vector<Error>& notices) const override {
    const std::scoped_lock lock(mutex_);
    if (!follows_) kernel::note_children_left_out(notices, children_.seen + children_.unseen);
    if (children_.unseen != 0) notices.push_back(error("profile.brief_children"));
  }

 private:
  void end() {
    std::unique_lock lock(mutex_);
    is_stopped_ = true;
    changed_.notify_one();
    lock.unlock();
    if (thread_.joinable()) thread_.join();
  }

  void run() {
    std::mt19937_64 random{std::random_device()()};
    for (std::unique_lock lock(mutex_); true;) {
      const bool is_last = is_stopped_;
      const bool rests = is_last || is_paused_;
      const bool is_behind = unread_.size() > kMostUnread;
      for (const int32_t pid : std::exchange(newcomers_, {})) sampler_.add_process(pid);
      lock.unlock();
      const uint64_t start_ns = monotonic_ns();
      const uint64_t cpu_before_ns = own_cpu_ns();
      std::vector<Observation> fresh;
      if (rests) sampler_.rest(fresh);
      if (!rests && !is_behind) sampler_.look(fresh);
      has_processes_ = sampler_.has_processes();
      // Uneven steps keep out of time with the target. With many threads, it takes a quarter of a CPU.
      const uint64_t step = std::max(period_ns_, 4 * std::min(own_cpu_ns() - cpu_before_ns, 10 * period_ns_));
      const uint64_t next_ns = start_ns + step / 2 + random() % step;
      lock.lock();
      std::ranges::move(fresh, std::back_inserter(unread_));
      children_ = sampler_.children();
      complete_until_ns_ = is_last ? UINT64_MAX : monotonic_ns();
      if (is_last) return;
      const bool was_paused = rests;
      changed_.wait_for(lock, std::chrono::nanoseconds(next_ns - std::min(next_ns, monotonic_ns())),
                        [&] { return is_stopped_ || is_paused_ != was_paused; });
    }
  }

  static uint64_t own_cpu_ns() {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return static_cast<uint64_t>(time.tv_sec * 1'000'000'000 + time.tv_nsec);
  }

  WallSampler sampler_;
  std::set<int32_t> known_;
  uint64_t period_ns_;
  bool follows_;
  std::atomic<bool> has_processes_ = true;
  std::thread thread_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Observation> unread_;
  std::vector<int32_t> newcomers_;
  ChildWatch::Counts children_;
  uint64_t complete_until_ns_ = 0;
  bool is_paused_ = false;
  bool is_stopped_ = false;
};

}  // namespace

Result<std::unique_ptr<Sampler>> sample_wall_time(uint64_t period_ns, const kernel::SourceContext& context) {
  const std::vector<int32_t> pids = WEFT_TRY(kernel::processes_to_seize(context));
  return std::make_unique<WallCapture>(WEFT_TRY(threads::Stopper::start()), pids, period_ns, context);
}

}  // namespace weft::profiling
