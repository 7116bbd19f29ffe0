#include "base/activity.h"

#include <fmt/core.h>
#include <unistd.h>

#include <csignal>
#include <mutex>
#include <thread>
#include <vector>

#include "base/clock.h"
#include "base/descriptor.h"

namespace weft {

class ActivityLine {
 public:
  // Null if there is no terminal. It is never destroyed, since a forked child lacks its thread.
  static ActivityLine* get() {
    static ActivityLine* const kLine = isatty(STDERR_FILENO) != 0 ? new ActivityLine() : nullptr;
    return kLine;
  }

  void add(const Activity& work) {
    const std::lock_guard lock(mutex_);
    works_.push_back(&work);
    if (std::exchange(has_thread_, true)) return;
    // Signals are for the threads that wait for them.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    std::thread([this] { run(); }).detach();
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  void remove(const Activity& work) {
    const std::lock_guard lock(mutex_);
    std::erase(works_, &work);
    erase_line();
  }

  void make_way() {
    const std::lock_guard lock(mutex_);
    quiet_until_ns_ = monotonic_ns() + kQuietAfterOutputNs;
    erase_line();
  }

 private:
  static constexpr uint64_t kPeriodNs = 250'000'000;
  static constexpr uint64_t kQuietAfterOutputNs = 1'000'000'000;

  static void write(std::string_view text) { std::ignore = write_all(STDERR_FILENO, as_bytes(text)); }

  void erase_line() {
    if (std::exchange(is_shown_, false)) write("\r\033[K");
  }

  void run() {
    while (true) {
      std::this_thread::sleep_for(std::chrono::nanoseconds(kPeriodNs));
      const std::lock_guard lock(mutex_);
      if (works_.empty()) {
        has_thread_ = false;
        return;
      }
      const uint64_t now = monotonic_ns();
      if (now < std::max(quiet_until_ns_, works_.front()->started_ns_ + kPeriodNs)) continue;
      const Activity& work = *works_.back();
      const int percent = work.percent_;
      write(fmt::format("\rweft: {}, {}\033[K\r", work.what_,
                        percent >= 0
                            ? fmt::format("{} %", percent)
                            : fmt::format("{:.1f} s", static_cast<double>(now - work.started_ns_) / 1e9)));
      is_shown_ = true;
    }
  }

  std::mutex mutex_;
  std::vector<const Activity*> works_;
  uint64_t quiet_until_ns_ = 0;
  bool has_thread_ = false;
  bool is_shown_ = false;
};

Activity::Activity(std::string what) : what_(std::move(what)), started_ns_(monotonic_ns()) {
  if (ActivityLine* line = ActivityLine::get()) line->add(*this);
}

Activity::~Activity() {
  if (ActivityLine* line = ActivityLine::get()) line->remove(*this);
}

void clear_activity_line() {
  if (ActivityLine* line = ActivityLine::get()) line->make_way();
}

}  // namespace weft
