#include "outputs/text_settings.h"

#include <fmt/format.h>

#include <ctime>

namespace weft::outputs {
namespace {

constexpr uint64_t kSecondNs = 1'000'000'000;
constexpr size_t kWidthOfSeconds = 4;
constexpr size_t kWidthOfTimeOfDay = 8;

}  // namespace

TimeColumn::TimeColumn(const trace::Run& run, const TextSettings& settings)
    : start_ns_(run.start.nanoseconds) {
  if (settings.shows_time_of_day) start_unix_ns_ = run.start_unix_ns;
}

void TimeColumn::append(std::string& out, uint64_t time_ns, size_t digits) const {
  const uint64_t shown_ns = time_ns - std::min(time_ns, start_ns_) + start_unix_ns_.value_or(0);
  const auto second = static_cast<time_t>(shown_ns / kSecondNs);
  if (!start_unix_ns_) {
    const fmt::format_int seconds(second);
    out.append(kWidthOfSeconds - std::min(kWidthOfSeconds, seconds.size()), ' ')
        .append(seconds.data(), seconds.size());
  } else {
    tm local{};
    if (std::exchange(last_second_, second) != second && localtime_r(&second, &local) != nullptr)
      last_time_of_day_ = fmt::format("{:02}:{:02}:{:02}", local.tm_hour, local.tm_min, local.tm_sec);
    out += last_time_of_day_;
  }
  // The 1 before them keeps their zeros.
  const fmt::format_int fraction(kSecondNs + shown_ns % kSecondNs);
  (out += '.').append(fraction.data() + 1, digits);
}

std::string TimeColumn::title(size_t digits) const {
  return fmt::format("{:>{}}", start_unix_ns_ ? "TIME" : "SECONDS",
                     (start_unix_ns_ ? kWidthOfTimeOfDay : kWidthOfSeconds) + 1 + digits);
}

std::string TimeColumn::words(uint64_t time_ns) const {
  if (!start_unix_ns_)
    return fmt::format("{:.6f} s",
                       static_cast<double>(static_cast<int64_t>(time_ns - start_ns_)) / kSecondNs);
  std::string text;
  append(text, time_ns, 6);
  return text;
}

}  // namespace weft::outputs
