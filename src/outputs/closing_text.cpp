#include <fmt/format.h>

#include <map>

#include "analysis/exactness.h"
#include "error/catalogue.h"
#include "outputs/escape.h"
#include "outputs/spelling.h"
#include "outputs/table_text.h"

namespace weft::outputs {
namespace {

// More sites than this are counted instead of listed.
constexpr size_t kMostListed = 5;

void append_line(std::string& out, std::string_view line) {
  out += "weft: " + escape_for_terminal(line) + '\n';
}
void append_detail(std::string& out, const std::string& detail) { append_line(out, "  " + detail); }

template <typename SiteType>
std::string some_functions(const std::vector<const SiteType*>& sites) {
  std::string list;
  for (size_t index = 0; index < std::min(sites.size(), kMostListed); index++) {
    const SiteType& site = *sites[index];
    if (index != 0) list += ", ";
    list += site.function.empty() ? fmt::format("{:#x}", site.address.value) : site.function;
  }
  if (sites.size() > kMostListed) list += fmt::format(" and {} more", sites.size() - kMostListed);
  return list;
}

std::string site_line(const trace::Site& site) {
  if (site.method == trace::Method::tracepoint)
    return fmt::format("tracepoint in {}: {}", site.module, site.function);
  if (site.method == trace::Method::watchpoint) return fmt::format("watchpoint at {:#x}", site.address.value);
  std::string line =
      fmt::format("{} at {:#x} in {}", name_of(site.method), site.address.value, file_name(site.module));
  if (!site.function.empty()) line += ": " + site.function;
  if (site.inlined) line += " (inlined)";
  if (!site.file.empty()) line += fmt::format(", {}:{}", file_name(site.file), site.line);
  return site.doubt ? line + " (not exact)" : line;
}

void append_sites(std::string& out, const std::vector<trace::Site>& sites) {
  std::map<trace::Method, std::vector<const trace::Site*>> by_method;
  for (const trace::Site& site : sites) by_method[site.method].push_back(&site);
  if (sites.size() <= kMostListed) {
    for (const trace::Site& site : sites) append_detail(out, site_line(site));
  } else {
    std::vector<std::string> counts;
    counts.reserve(by_method.size());
    for (const auto& [method, group] : by_method) {
      counts.push_back(fmt::format("{} by {}", group.size(), name_of(method)));
    }
    append_detail(out, fmt::format("sites: {}", fmt::join(counts, ", ")));
  }
  if (const auto& traps = by_method[trace::Method::trap]; !traps.empty()) {
    append_detail(out, fmt::format("a trap stops its thread for about 20 us a hit, and {} had one: {}",
                                   counted(traps.size(), "site"), some_functions(traps)));
  }
}

void append_skipped(std::string& out, const std::vector<trace::SkippedSite>& skipped) {
  std::map<std::string_view, std::vector<const trace::SkippedSite*>> by_reason;
  for (const trace::SkippedSite& site : skipped) by_reason[site.reason.name].push_back(&site);
  for (const auto& [reason, group] : by_reason) {
    append_detail(out, fmt::format("skipped {} ({}): {}", counted(group.size(), "site"),
                                   some_functions(group), message_of(group.front()->reason)));
  }
}

void append_losses(std::string& out, const trace::ProbeTotals& totals) {
  if (totals.lost_ring_full != 0) {
    append_detail(
        out, fmt::format("lost {} to a full ring: raise --buffer or --memory, record with -o FILE, add a "
                         "condition, or use --on-full wait",
                         counted(totals.lost_ring_full, "event")));
  }
  if (totals.lost_table_full != 0) {
    append_detail(
        out,
        fmt::format(
            "lost {} to a full table: aggregate by fewer distinct keys, add a condition, or raise --memory",
            counted(totals.lost_table_full, "hit")));
  }
  if (totals.lost_no_slot != 0) {
    append_detail(out,
                  fmt::format("lost {} in threads that had no room: raise --memory by 64K for each thread",
                              counted(totals.lost_no_slot, "hit")));
  }
  if (totals.lost_in_kernel != 0) {
    append_detail(out, fmt::format("the kernel skipped {}, perhaps of other processes: the probe was running "
                                   "already, or a kretprobe was following too many calls",
                                   counted(totals.lost_in_kernel, "hit")));
  }
  if (totals.faults != 0) {
    append_detail(out, fmt::format("at {}, the condition or a value to aggregate or set could not be read: "
                                   "collect it to see why",
                                   counted(totals.faults, "hit")));
  }
  if (totals.suspended_loads != 0) {
    append_detail(out, fmt::format("suspended {} through a pointer that was bad many times in a row",
                                   counted(totals.suspended_loads, "load")));
  }
}

std::string probe_figures(const ProbeOutcome& outcome) {
  const trace::ProbeTotals& totals = outcome.totals;
  if (outcome.line == ProbeLine::only_sites) return counted(totals.sites.size(), "site");
  std::string hits = counted(totals.events, "event");
  if (outcome.aggregated_hits) hits += ", " + counted(*outcome.aggregated_hits, "hit") + " aggregated";
  if (totals.overwritten != 0) hits += fmt::format(", {} overwritten", totals.overwritten);
  if (totals.unwound != 0) hits += fmt::format(", {} unwound", totals.unwound);
  if (!outcome.has_summary) return hits + "; its losses and sites are not known";
  return fmt::format("{}, {} lost, {}, {}", hits, totals.lost(), counted(totals.faults, "fault"),
                     counted(totals.sites.size(), "site"));
}

void append_probe(std::string& out, const ProbeOutcome& outcome, bool is_brief) {
  const trace::ProbeTotals& totals = outcome.totals;
  const std::vector<Error> doubts = analysis::doubts_about(totals);
  append_line(out, fmt::format("probe {}, {}: {}{}", totals.probe, outcome.location, probe_figures(outcome),
                               doubts.empty() ? "" : " (not exact)"));
  if (!outcome.has_summary || is_brief) return;
  for (const Error& doubt : doubts) append_detail(out, doubt_text(doubt));
  append_sites(out, totals.sites);
  append_skipped(out, totals.skipped);
  append_losses(out, totals);
}

void append_category(std::string& out, const trace::KernelTotals& totals) {
  append_line(out, fmt::format("kernel, {}: {}, {} lost{}", totals.category, counted(totals.events, "event"),
                               totals.lost(), totals.is_ordered_by_time ? ", ordered by time" : ""));
  if (totals.lost_ring_full != 0) {
    append_detail(out, fmt::format("lost {} to a full buffer: raise --buffer, or record with -o FILE",
                                   counted(totals.lost_ring_full, "event")));
  }
  if (totals.lost_table_full != 0) {
    append_detail(out, fmt::format("lost {} to a full table", counted(totals.lost_table_full, "event")));
  }
  if (totals.lost_nested != 0) {
    append_detail(out, fmt::format("the kernel skipped {} that came in the middle of another, perhaps in "
                                   "other processes",
                                   counted(totals.lost_nested, "event")));
  }
}

void append_costs(std::string& out, uint64_t memory, uint64_t pause_ns) {
  append_line(out, (memory == 0 ? "added no memory"
                                : fmt::format("added {:.1f} MB of address space",
                                              static_cast<double>(memory) / (1 << 20))) +
                       (pause_ns == 0 ? ", and paused no thread"
                                      : ", and paused a thread for at most " + duration_text(pause_ns)));
}

}  // namespace

std::string closing_text(const Results& results, bool is_brief) {
  std::string out;
  results.view.append_closing(out, results.tables);
  for (const ProbeOutcome& outcome : results.probes) {
    if (outcome.line != ProbeLine::none) append_probe(out, outcome, is_brief);
  }
  if (results.summary == nullptr) return out;
  for (const trace::KernelTotals& totals : results.summary->kernel) append_category(out, totals);
  if (!is_brief && results.summary->longest_pause_ns)
    append_costs(out, results.summary->memory_added, *results.summary->longest_pause_ns);
  return out;
}

}  // namespace weft::outputs
