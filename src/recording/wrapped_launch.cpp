#include "recording/wrapped_launch.h"

#include "error/catalogue.h"

namespace weft::recording {

bool WrappedLaunch::take_program(const process::NewTarget& target) {
  // With --follow, every probe waits and every exec is followed anyway.
  if (context_.options.follow) return false;
  context_.omissions.forget_unbound();
  if (is_in_wrapper_ && profiles_executable()) context_.coverage.exchange(1, {});
  const std::optional<std::string> wrapper = chain_.take_program(target.pid);
  is_in_wrapper_ = wrapper.has_value();
  has_news_ = is_in_wrapper_ == first_wrapper_.empty();
  if (!wrapper) return false;
  if (first_wrapper_.empty()) first_wrapper_ = *wrapper;
  wrappers_.insert(target.target);
  context_.keeper.tell(process::FollowExec{target.target});
  return true;
}

bool WrappedLaunch::profiles_executable() const {
  const Options& options = context_.options;
  return options.instrument && options.probes.front().location.in_executable;
}

// The program's threads may have begun, but none has ended, so this takes only the wrapper's totals away.
bool WrappedLaunch::take_exec(process::TargetId ended) {
  if (!wrappers_.contains(ended)) return false;
  if (profiles_executable())
    context_.collector.post(
        Collector::Job{[instrument = context_.options.instrument] { instrument->reset({}); }});
  return true;
}

std::vector<uint32_t> WrappedLaunch::user_probes() const {
  std::vector<uint32_t> ids;
  for (uint32_t id = 1; id <= context_.options.probes.size(); id++) {
    if (context_.probes.is_active(id) && !context_.probes[id].location.is_in_kernel()) ids.push_back(id);
  }
  return ids;
}

// The user hears it for the first wrapper, and for the program at the end of the chain.
void WrappedLaunch::tell_of_unmatched(TracedProcess& process) {
  if (!process.has_probes() || !std::exchange(has_news_, false)) return;
  for (const uint32_t id : user_probes()) {
    if (context_.coverage.has_matched(id)) continue;
    const std::optional<Error> unbound = context_.omissions.why_unbound(id);
    if (is_in_wrapper_ && profiles_executable()) continue;
    if (is_in_wrapper_) {
      context_.options.notify(
          error("probe.waiting_for_program", {{"location", context_.probes[id].location.text},
                                              {"wrapper", first_wrapper_},
                                              {"cause", unbound ? message_of(*unbound) : ""}}));
    } else if (const std::optional<Error> cause = unbound ? unbound : process.explain_unmatched(id)) {
      context_.options.notify(*cause);
    }
  }
}

Result<void> WrappedLaunch::check_all_matched() const {
  if (first_wrapper_.empty()) return {};
  for (const uint32_t id : user_probes()) {
    WEFT_TRY(context_.coverage.check_is_not_void(id));
    if (context_.coverage.has_matched(id)) continue;
    return error("probe.not_behind_wrapper",
                 {{"location", context_.probes[id].location.text}, {"wrapper", first_wrapper_}});
  }
  return {};
}

}  // namespace weft::recording
