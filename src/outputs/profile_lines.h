// The results of `weft profile` and `weft stat`, as whole lines of text or JSON.
#pragma once

#include <span>
#include <string>

#include "analysis/profile_feeders.h"
#include "outputs/printers.h"

namespace weft::outputs {

class ProfileLines {
 public:
  explicit ProfileLines(Format format) : format_(format) {}

  // Returns whether the item is the profile's alone.
  bool take(const trace::Item& item);
  void append_totals(std::string& out);

 private:
  Format format_;
  std::unique_ptr<analysis::ProfileFeeder> feeder_;  // if the trace is a profile
  analysis::StackProfileBuilder builder_;
  uint32_t sample_schema_ = 0;
  bool has_other_records_ = false;  // from what `weft ctl` has added
};

// The profile has the measures of analysis::make_sample_feeder().
void append_profile_text(std::string& out, const analysis::StackProfile& profile);
void append_profile_json(std::string& out, const analysis::StackProfile& profile);
void append_sampling_outcome(std::string& out, const trace::SamplingTotals& totals, Format format);

void append_counters(std::string& out, std::span<const trace::Counter> counters, Format format);

}  // namespace weft::outputs
