#include "analysis/exactness.h"

#include <algorithm>

namespace weft::analysis {

std::vector<Error> doubts_about(const trace::ProbeTotals& totals) {
  std::vector<Error> doubts;
  const auto add = [&](const Error& doubt) {
    if (std::ranges::find(doubts, doubt.name, &Error::name) == doubts.end()) doubts.push_back(doubt);
  };
  std::ranges::for_each(totals.doubts, add);
  for (const trace::Site& site : totals.sites) {
    if (site.doubt) add(*site.doubt);
  }
  // For a function that never returns, no event is the exact answer.
  const auto skipped = std::ranges::count_if(totals.skipped, [](const trace::SkippedSite& site) {
    return site.reason.name != "site.never_returns";
  });
  if (skipped != 0) add(error("probe.sites_skipped", {{"count", skipped}}));
  return doubts;
}

bool is_exact(const trace::Summary* summary, uint32_t probe) {
  if (summary == nullptr) return false;
  const auto totals = std::ranges::find(summary->probes, probe, &trace::ProbeTotals::probe);
  return totals == summary->probes.end() || doubts_about(*totals).empty();
}

}  // namespace weft::analysis
