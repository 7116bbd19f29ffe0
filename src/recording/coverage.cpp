#include "recording/coverage.h"

namespace weft::recording {

void Coverage::cover(uint32_t probe, const trace::Site& site) {
  probes_.at(probe - 1).sites.insert_or_assign({site.module, site.address, site.function}, site);
}

void Coverage::skip(uint32_t probe, const trace::Site& site, const Error& reason) {
  const Key key{site.module, site.address, site.function};
  probes_.at(probe - 1).sites.erase(key);
  probes_.at(probe - 1).skipped.insert_or_assign(
      key, trace::SkippedSite{site.function, site.module, site.address, reason});
}

size_t Coverage::site_count() const {
  size_t count = 0;
  for (const OfProbe& probe : probes_) count += probe.sites.size();
  return count;
}

bool Coverage::has_matched(uint32_t probe) const {
  return !probes_.at(probe - 1).sites.empty() || !probes_.at(probe - 1).skipped.empty();
}

Result<void> Coverage::check_none_is_void() const {
  for (const OfProbe& probe : probes_) {
    if (!probe.sites.empty()) continue;
    for (const auto& [key, site] : probe.skipped) {
      // For such a function, no event is the exact answer.
      if (site.reason.name != "site.never_returns") return site.reason;
    }
  }
  return {};
}

void Coverage::add_to(trace::ProbeTotals& totals) const {
  const OfProbe& probe = probes_.at(totals.probe - 1);
  for (const auto& [key, site] : probe.sites) totals.sites.push_back(site);
  for (const auto& [key, site] : probe.skipped) totals.skipped.push_back(site);
}

}  // namespace weft::recording
