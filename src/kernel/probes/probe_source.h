// The kernel probes of a recording, as one source.
#pragma once

#include "kernel/source.h"

namespace weft::kernel {

// What probe_source makes.
class ProbeHost : public Source {
 public:
  // For the main thread. A failure changes nothing. Otherwise `confirm` runs before the collector can hear of
  // the probe. Returns its sites.
  virtual Result<trace::ProbeTotals> add_probe(uint32_t id, const lang::Probe& probe,
                                               const SourceContext& context,
                                               const std::function<void()>& confirm) = 0;
  virtual void remove_probe(uint32_t id) = 0;
  // For the collector's thread: frees the tables of removed probes, and returns what they held.
  virtual std::vector<trace::Aggregate> take_removed_tables(SourceOutput& output) = 0;
};

// `probes` are all of the recording's; those of user code are left alone.
SourceMaker probe_source(std::vector<lang::Probe> probes, bool kprobes_only);

}  // namespace weft::kernel
