#include "features/profile/plan.h"

#include "error/catalogue.h"
#include "features/profile/sample_source.h"

namespace weft::profiling {
namespace {

constexpr int64_t kSecondNs = 1'000'000'000;
// Odd, so as not to keep step with timers.
constexpr int64_t kUsualFrequency = 999;
constexpr int64_t kUsualPtraceFrequency = 249;
constexpr int64_t kUsualWallFrequency = 199;
// The kernel's clock events fire no more often than this.
constexpr int64_t kHighestFrequency = 100'000;
constexpr int64_t kHighestPtraceFrequency = 2'000;

struct Sampling {
  std::optional<Event> event;  // none for ptrace
  SampleSettings settings;
};

// Some virtual machines count cycles and cannot sample them.
Result<Event> as_far_as_sampled(std::string_view name) {
  Event event = WEFT_TRY(find_event(name));
  event.attributes.sample_period = kSecondNs;
  return as_far_as_allowed(std::move(event));
}

Result<Sampling> choose_event(const ProfileOptions& options, bool all_processes) {
  if (options.use_ptrace || options.wall) return Sampling{};
  Sampling sampling;
  Result<Event> event = as_far_as_sampled(options.event.value_or("cycles"));
  if (!event && !options.event && !is_forbidden(event.error())) {
    event = as_far_as_sampled("cpu-clock");
    sampling.settings.notices.push_back(error("profile.using_cpu_clock"));
  }
  if (!event && !options.event && !all_processes && is_forbidden(event.error()))
    return Sampling{
        .settings = {.notices = {error("profile.using_ptrace", {{"reason", message_of(event.error())}})}}};
  if (!event && is_unsupported(event.error()))
    return error("profile.event_unsupported", {{"event", options.event.value_or("cpu-clock")}});
  sampling.event = WEFT_TRY(std::move(event));
  if (sampling.event->attributes.exclude_callchain_kernel)
    sampling.settings.notices.push_back(error("profile.user_mode_only"));
  return sampling;
}

Result<void> choose_rate(const ProfileOptions& options, Sampling& sampling) {
  const int64_t highest = sampling.event ? kHighestFrequency : kHighestPtraceFrequency;
  SamplingTotals& totals = sampling.settings.totals;
  if (options.period) {
    const int64_t least = sampling.settings.is_duration ? kSecondNs / highest : 1;
    if (*options.period < least)
      return error("profile.period_out_of_range", {{"value", *options.period}, {"least", least}});
    totals.period = static_cast<uint64_t>(*options.period);
    return {};
  }
  const int64_t frequency = options.frequency.value_or(sampling.event ? kUsualFrequency
                                                       : options.wall ? kUsualWallFrequency
                                                                      : kUsualPtraceFrequency);
  if (frequency < 1 || frequency > highest)
    return error("profile.frequency_out_of_range", {{"value", frequency}, {"limit", highest}});
  totals.frequency = static_cast<uint64_t>(frequency);
  return {};
}

// A clock needs no adjusting to hold its frequency, so its samples weigh the same.
Result<std::unique_ptr<Sampler>> start_capture(const Sampling& sampling,
                                               const kernel::SourceContext& context) {
  const SamplingTotals& totals = sampling.settings.totals;
  const bool has_period = totals.frequency == 0 || sampling.settings.is_duration;
  const uint64_t period = totals.frequency == 0 ? totals.period : uint64_t{kSecondNs} / totals.frequency;
  const Period kind =
      totals.frequency != 0 && sampling.settings.is_duration ? Period::varying : Period::exact;
  if (totals.event == kWallEvent) return sample_wall_time(period, context);
  if (!sampling.event) return sample_with_ptrace(period, kind, context);
  perf_event_attr attributes = sampling.event->attributes;
  attributes.freq = !has_period;
  attributes.sample_period = has_period ? period : totals.frequency;
  attributes.exclude_idle = sampling.event->is_clock();
  return sample_with_perf(attributes, kind, context);
}

}  // namespace

Result<ProfilePlan> plan_profile(const ProfileOptions& options, bool all_processes) {
  if (options.frequency && options.period) return error("profile.frequency_and_period");
  if (options.wall && (all_processes || options.event)) return error("profile.wall_cannot");
  if (options.use_ptrace && (all_processes || options.event)) return error("profile.ptrace_cannot");
  Sampling sampling = WEFT_TRY(choose_event(options, all_processes));
  const std::optional<Event>& event = sampling.event;
  sampling.settings.totals = {.event = event          ? event->name
                                       : options.wall ? std::string(kWallEvent)
                                                      : "cpu-time",
                              .by_ptrace = !event,
                              .has_kernel = event && !event->attributes.exclude_kernel};
  sampling.settings.is_duration = !event || event->is_clock();
  sampling.settings.limit = options.sample_limit.value_or(UINT64_MAX);
  // The last sample of a wait comes with the end.
  if (!options.wall) sampling.settings.duration_ns = options.duration_ns;
  WEFT_TRY(choose_rate(options, sampling));
  return ProfilePlan{
      sampling.settings.totals,
      [sampling](const kernel::SourceContext& context) -> Result<std::unique_ptr<kernel::Source>> {
        return make_sample_source(WEFT_TRY(start_capture(sampling, context)), sampling.settings, context);
      }};
}

}  // namespace weft::profiling
