#include <algorithm>
#include <tuple>

#include "base/names.h"
#include "cli/list.h"
#include "cli/listing.h"
#include "kernel/probes/sites.h"

namespace weft::cli {
namespace {

using lang::Location;
using symbols::KernelSite;

// A bare name means functions and tracepoints alike.
Result<std::vector<KernelSite>> sites_for(const symbols::Kernel& running, const Location& location) {
  if (location.kind != Location::Kind::function || location.offset)
    return kernel::find_sites(running, location);
  Location tracepoint = location;
  tracepoint.provider = "*";
  std::vector<KernelSite> tracepoints = kernel::match_tracepoints(running, tracepoint);
  if (tracepoints.empty()) return kernel::find_sites(running, location);
  std::vector<KernelSite> sites = kernel::match_functions(running, location);
  std::ranges::move(tracepoints, std::back_inserter(sites));
  return sites;
}

}  // namespace

Result<void> run_kernel_list(const ListOptions& options) {
  const Location location = WEFT_TRY(lang::parse_location(options.pattern.empty() ? "*" : options.pattern));
  const std::unique_ptr<symbols::Kernel> running = WEFT_TRY(symbols::Kernel::open());
  std::vector<KernelSite> sites = WEFT_TRY(sites_for(*running, location));
  Listing listing(options.json);
  if (location.quoted || !has_wildcard(location.name)) {
    for (const KernelSite& site : sites)
      listing.add_site(site.module, site.code, *symbols::scope_at(*running, site), location.at_return);
    return listing.finish();
  }
  std::ranges::sort(sites, [](const KernelSite& left, const KernelSite& right) {
    return std::tie(left.is_tracepoint, left.group, left.module, left.code.function) <
           std::tie(right.is_tracepoint, right.group, right.module, right.code.function);
  });
  const auto first_tracepoint = std::ranges::find(sites, true, &KernelSite::is_tracepoint);
  listing.add_kernel_functions({sites.begin(), first_tracepoint});
  listing.add_tracepoints({first_tracepoint, sites.end()});
  return listing.finish();
}

}  // namespace weft::cli
