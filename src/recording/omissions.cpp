#include "recording/omissions.h"

#include <algorithm>

#include "error/catalogue.h"
#include "kernel/children.h"

namespace weft::recording {
namespace {

constexpr size_t kMostNoticesOfAKind = 5;
// Beyond this many of a kind they are not told apart, so that a long recording does not grow.
constexpr size_t kMostCountedNotices = 10'000;

uint64_t milliseconds_up_to(uint64_t nanoseconds) { return round_up(nanoseconds, 1'000'000) / 1'000'000; }

}  // namespace

void Omissions::add_notice(Error notice) {
  std::set<std::string>& messages = messages_by_kind_[notice.name];
  if (messages.size() == kMostCountedNotices || !messages.insert(message_of(notice)).second) return;
  if (messages.size() <= kMostNoticesOfAKind) notices_.push_back(std::move(notice));
}

void Omissions::add_doubt(Error notice) {
  doubts_.try_emplace(notice.name, notice);
  add_notice(std::move(notice));
}

void Omissions::add_process(int32_t pid, Error cause) {
  add_notice(std::move(cause));
  if (++processes_ <= kMostNoticesOfAKind) add_notice(error("target.left_early", {{"pid", pid}}));
}

void Omissions::add_refusal(Error cause) {
  add_notice(std::move(cause));
  processes_++;
}

void Omissions::add_unbound(uint32_t probe, Error cause) {
  std::vector<Error>& causes = unbound_[probe];
  if (std::ranges::count(causes, message_of(cause), message_of) == 0) causes.push_back(std::move(cause));
}

std::optional<Error> Omissions::why_unbound(uint32_t probe) const {
  const auto found = unbound_.find(probe);
  return found != unbound_.end() ? std::optional(found->second.back()) : std::nullopt;
}

void Omissions::add_outage(const trace::Probe& probe, uint64_t longest_ns) {
  outages_.try_emplace(probe.id, Outage{probe.location}).first->second.longest_ns += longest_ns;
}

void Omissions::set_paused(bool paused) {
  if (paused == paused_since_ns_.has_value()) return;
  const uint64_t now = monotonic_ns();
  paused_ns_ = paused_ns_.value_or(0) + now - paused_since_ns_.value_or(now);
  paused_since_ns_ = paused ? std::optional(now) : std::nullopt;
}

Error Omissions::describe_processes() const {
  return error("recording.processes_left_out", {{"processes", processes_}});
}

Error Omissions::describe_late_processes() const {
  return error("recording.found_late", {{"processes", late_processes_}});
}

Error Omissions::describe(const Outage& outage) {
  return error("probe.was_gone",
               {{"location", outage.location}, {"milliseconds", milliseconds_up_to(outage.longest_ns)}});
}

void Omissions::add_to(std::vector<Error>& notices) const {
  notices.insert(notices.end(), notices_.begin(), notices_.end());
  for (const auto& [kind, messages] : messages_by_kind_) {
    if (messages.size() > kMostNoticesOfAKind)
      notices.push_back(error("recording.more_notices",
                              {{"kind", kind}, {"count", messages.size() - kMostNoticesOfAKind}}));
  }
  for (const auto& [probe, causes] : unbound_) notices.insert(notices.end(), causes.begin(), causes.end());
  for (const auto& [probe, outage] : outages_) notices.push_back(describe(outage));
  if (processes_ != 0) notices.push_back(describe_processes());
  if (late_processes_ != 0) notices.push_back(describe_late_processes());
  kernel::note_children_left_out(notices, children_);
  if (!paused_ns_) return;
  const uint64_t now = monotonic_ns();
  const uint64_t length = *paused_ns_ + now - paused_since_ns_.value_or(now);
  notices.push_back(error("control.was_paused", {{"milliseconds", milliseconds_up_to(length)}}));
}

void Omissions::add_to(trace::ProbeTotals& totals) const {
  for (const auto& [kind, doubt] : doubts_) totals.doubts.push_back(doubt);
  if (processes_ != 0) totals.doubts.push_back(describe_processes());
  if (late_processes_ != 0) totals.doubts.push_back(describe_late_processes());
  if (unbound_.contains(totals.probe)) totals.doubts.push_back(error("probe.not_everywhere"));
  if (const auto outage = outages_.find(totals.probe); outage != outages_.end())
    totals.doubts.push_back(describe(outage->second));
}

}  // namespace weft::recording
