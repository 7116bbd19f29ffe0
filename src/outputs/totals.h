// Adds a recording up, for every output: its items in, and tables out.
#pragma once

#include "outputs/aggregations.h"
#include "outputs/view.h"

namespace weft::outputs {

// How a probe did.
struct ProbeOutcome {
  std::string location;
  trace::ProbeTotals totals;
  bool has_summary = true;                  // without one, only `totals.events` is known
  std::optional<uint64_t> aggregated_hits;  // if it aggregates
  ProbeLine line = ProbeLine::whole;
};

struct Results {
  const View& view;
  const trace::Summary* summary = nullptr;  // null for a recording that was cut short
  trace::TableList tables;                  // the feature's, and for Uses::stacks those of collected stacks
  std::vector<AggregationTable> aggregations;
  std::vector<ProbeOutcome> probes;

  [[nodiscard]] trace::TableList all_tables() const;
};

class Totals {
 public:
  // `format` is how the keys of aggregations are spelled.
  Totals(ViewMaker make_view, Uses uses, Format format)
      : make_view_(make_view), uses_(uses), aggregations_(format, symbols_) {}

  // Returns whether the item is the feature's alone. It passes over an Interim.
  bool take(const trace::Item& item);
  // For a recording whose results go to a file: only as much as the closing summary needs.
  void take_for_summary(const trace::Item& item);
  // Aggregates are used up by it, since an Interim gives them all anew.
  Results results(const trace::Summary* summary);

  [[nodiscard]] const trace::Run& run() const { return run_; }
  [[nodiscard]] const std::string& location_of(uint32_t probe) { return probes_[probe].definition.location; }
  [[nodiscard]] const analysis::SymbolNames& symbols() const { return symbols_; }
  View& view() { return *view_; }

 private:
  struct KnownProbe {
    trace::Probe definition;
    uint64_t events = 0;
    std::map<uint32_t, uint64_t> hits_by_action;
    std::map<trace::StackId, uint64_t> events_by_stack;
  };

  void count(const trace::Events& events);

  ViewMaker make_view_;
  Uses uses_;
  trace::Run run_;
  std::unique_ptr<View> view_ = std::make_unique<View>();
  analysis::SymbolNames symbols_;
  std::map<uint32_t, KnownProbe> probes_;
  std::unordered_map<uint32_t, trace::Schema> schemas_;
  AggregationBuilder aggregations_;
  trace::TableList stored_;
};

}  // namespace weft::outputs
