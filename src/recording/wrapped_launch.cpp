#include "recording/wrapped_launch.h"

#include "error/catalogue.h"

namespace weft::recording {

bool WrappedLaunch::take_program(const process::NewTarget& target) {
  // With --follow, every probe waits and every exec is followed anyway.
  if (workshop_.options.follow) return false;
  workshop_.omissions.forget_unbound();
  if (is_in_wrapper_ && profiles_executable()) workshop_.coverage.exchange(1, {});
  const std::optional<std::string> wrapper = chain_.take_program(target.pid);
  is_in_wrapper_ = wrapper.has_value();
  has_news_ = is_in_wrapper_ == first_wrapper_.empty();
  if (!wrapper) return false;
  if (first_wrapper_.empty()) first_wrapper_ = *wrapper;
  wrappers_.insert(target.target);
  workshop_.keeper.tell(process::FollowExec{target.target});
  return true;
}

bool WrappedLaunch::profiles_executable() const {
  const Options& options = workshop_.options;
  return options.instrument && options.probes.front().location.in_executable;
}

// The program's threads may have begun, but none has ended, so this takes only the wrapper's totals away.
bool WrappedLaunch::take_exec(process::TargetId ended) {
  if (!wrappers_.contains(ended)) return false;
  if (profiles_executable())
    workshop_.collector.post(
        Collector::Job{[instrument = workshop_.options.instrument] { instrument->reset({}); }});
  return true;
}

std::vector<uint32_t> WrappedLaunch::user_probes() const {
  std::vector<uint32_t> ids;
  for (uint32_t id = 1; id <= workshop_.options.probes.size(); id++) {
    if (workshop_.is_active(id) && !workshop_.probes[id - 1].location.is_in_kernel()) ids.push_back(id);
  }
  return ids;
}

// The user hears it for the first wrapper, and for the program at the end of the chain.
void WrappedLaunch::tell_of_unmatched(TracedProcess& process) {
  if (!process.has_probes() || !std::exchange(has_news_, false)) return;
  for (const uint32_t id : user_probes()) {
    if (workshop_.coverage.has_matched(id)) continue;
    const std::optional<Error> unbound = workshop_.omissions.why_unbound(id);
    if (is_in_wrapper_ && profiles_executable()) continue;
    if (is_in_wrapper_) {
      workshop_.options.notify(
          error("probe.waiting_for_program", {{"location", workshop_.probes[id - 1].location.text},
                                              {"wrapper", first_wrapper_},
                                              {"cause", unbound ? message_of(*unbound) : ""}}));
    } else if (const std::optional<Error> cause = unbound ? unbound : process.explain_unmatched(id)) {
      workshop_.options.notify(*cause);
    }
  }
}

Result<void> WrappedLaunch::check_all_matched() const {
  if (first_wrapper_.empty()) return {};
  for (const uint32_t id : user_probes()) {
    WEFT_TRY(workshop_.coverage.check_is_not_void(id));
    if (workshop_.coverage.has_matched(id)) continue;
    return error("probe.not_behind_wrapper",
                 {{"location", workshop_.probes[id - 1].location.text}, {"wrapper", first_wrapper_}});
  }
  return {};
}

}  // namespace weft::recording
