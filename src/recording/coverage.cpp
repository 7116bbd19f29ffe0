#include "recording/coverage.h"

#include <utility>

namespace weft::recording {

void Coverage::cover(uint32_t probe, const trace::Site& site) {
  probes_.at(probe - 1).sites.insert_or_assign({site.module, site.address, site.function}, site);
}

void Coverage::skip(uint32_t probe, const trace::Site& site, const Error& reason) {
  probes_.at(probe - 1).sites.erase({site.module, site.address, site.function});
  skip_once(probe, site, reason);
}

void Coverage::skip_once(uint32_t probe, const trace::Site& site, const Error& reason) {
  probes_.at(probe - 1).skipped.insert_or_assign(
      {site.module, site.address, site.function},
      trace::SkippedSite{site.function, site.module, site.address, reason});
}

void Coverage::doubt(uint32_t probe, const Error& reason) {
  probes_.at(probe - 1).doubts.insert_or_assign(reason.name, reason);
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
  for (uint32_t probe = 1; probe <= probes_.size(); probe++) WEFT_TRY(check_is_not_void(probe));
  return {};
}

Result<void> Coverage::check_is_not_void(uint32_t probe) const {
  if (!probes_.at(probe - 1).sites.empty()) return {};
  for (const auto& [key, site] : probes_.at(probe - 1).skipped) {
    // For such a function, no event is the exact answer.
    if (site.reason.name != "site.never_returns") return site.reason;
  }
  return {};
}

Coverage::OfProbe Coverage::exchange(uint32_t probe, OfProbe with) {
  if (probe > probes_.size()) probes_.resize(probe);
  return std::exchange(probes_[probe - 1], std::move(with));
}

void Coverage::add_to(trace::ProbeTotals& totals) const {
  const OfProbe& probe = probes_.at(totals.probe - 1);
  for (const auto& [key, site] : probe.sites) totals.sites.push_back(site);
  for (const auto& [key, site] : probe.skipped) totals.skipped.push_back(site);
  for (const auto& [name, doubt] : probe.doubts) totals.doubts.push_back(doubt);
}

}  // namespace weft::recording
