// What a recording has left out, counted for its summary. The lock of the modules guards it.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "trace/items.h"

namespace weft::recording {

class Omissions {
 public:
  // The same message is kept once. Of one kind, a few are kept and the rest are counted.
  void add_notice(Error notice);
  // For a notice which means that any user probe may have missed hits.
  void add_doubt(Error notice);

  void add_child() { children_++; }
  // It should be traced, and goes on without probes.
  void add_process(int32_t pid, Error cause);
  // It should be traced, and cannot be.
  void add_refusal(Error cause);
  void add_late_process() { late_processes_++; }
  // The probe matched code, and could not be put there.
  void add_unbound(uint32_t probe, Error cause);
  [[nodiscard]] std::optional<Error> why_unbound(uint32_t probe) const;
  // That code was a wrapper's, which has now executed its program.
  void forget_unbound() { unbound_.clear(); }
  // The target had taken the probe out, for at most that long.
  void add_outage(const trace::Probe& probe, uint64_t longest_ns);
  void set_paused(bool paused);
  [[nodiscard]] bool is_paused() const { return paused_since_ns_.has_value(); }

  void add_to(std::vector<Error>& notices) const;
  // For a user probe.
  void add_to(trace::ProbeTotals& totals) const;

 private:
  struct Outage {
    std::string location;
    uint64_t longest_ns = 0;
  };

  [[nodiscard]] Error describe_processes() const;
  [[nodiscard]] Error describe_late_processes() const;
  static Error describe(const Outage& outage);

  std::vector<Error> notices_;
  std::map<std::string, std::set<std::string>> messages_by_kind_;
  std::map<std::string, Error> doubts_;  // by kind
  uint64_t children_ = 0;
  uint64_t processes_ = 0;
  uint64_t late_processes_ = 0;
  std::map<uint32_t, std::vector<Error>> unbound_;
  std::map<uint32_t, Outage> outages_;
  std::optional<uint64_t> paused_since_ns_;
  std::optional<uint64_t> paused_ns_;  // of the pauses that are over; empty before the first
};

}  // namespace weft::recording
