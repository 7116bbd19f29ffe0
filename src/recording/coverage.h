// Which sites each probe covers and which it skips, over all processes of a recording.
#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "trace/items.h"

namespace weft::recording {

class Coverage {
 public:
  using Key = std::tuple<std::string, FileAddress, std::string>;
  struct OfProbe {
    std::map<Key, trace::Site> sites;
    std::map<Key, trace::SkippedSite> skipped;
    std::map<std::string, Error> doubts;  // by name
  };

  explicit Coverage(size_t probe_count) : probes_(probe_count) {}

  // Returns what the probe had. It may be the next one.
  OfProbe exchange(uint32_t probe, OfProbe with);

  void cover(uint32_t probe, const trace::Site& site);
  void skip(uint32_t probe, const trace::Site& site, const Error& reason);
  // In one process. The site stays covered if it is so in another.
  void skip_once(uint32_t probe, const trace::Site& site, const Error& reason);
  // The probe's count may differ from the source's. It replaces an earlier reason of its kind.
  void doubt(uint32_t probe, const Error& reason);

  [[nodiscard]] size_t site_count() const;
  [[nodiscard]] bool has_matched(uint32_t probe) const;
  // Fails with the reason of a probe all of whose sites are skipped.
  [[nodiscard]] Result<void> check_none_is_void() const;
  [[nodiscard]] Result<void> check_is_not_void(uint32_t probe) const;
  void add_to(trace::ProbeTotals& totals) const;

 private:
  std::vector<OfProbe> probes_;
};

}  // namespace weft::recording
