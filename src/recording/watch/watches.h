// A recording's watchpoints, as one source. Their probes run in weft, by the interpreter, on what the kernel
// has noted at each write. So nothing runs in the target, and no signal is ever raised there.
#pragma once

#include <atomic>

#include "lang/interpreter.h"
#include "recording/collector/mailbox.h"
#include "recording/collector/table_totals.h"
#include "recording/options.h"
#include "recording/space_log.h"
#include "recording/watch/watchpoint.h"
#include "stacks/symbolizer.h"

namespace weft::recording {

class Watches final : public kernel::Source {
 public:
  struct Place {
    uint32_t probe = 0;
    std::string location;
    int32_t pid = 0;
    RuntimeAddress address;
    uint8_t size = 0;
    std::shared_ptr<SpaceLog> spaces;
  };

  Watches(const Options& options, stacks::Symbolizer& symbolizer)
      : options_(options), symbolizer_(symbolizer) {}

  // These four are for the main thread.
  Result<void> add(Place place, lang::CompiledProbe compiled);
  // Starts those that have been added. Returns whether there were any.
  bool start();
  // Forgets those of the probe that have not been started.
  void withdraw(uint32_t probe);
  void remove(uint32_t probe);

  Result<Progress> poll(kernel::SourceOutput& output) override;
  void stop() override;
  Result<void> add_totals(kernel::SourceOutput& output, kernel::SourceTotals& totals) override;
  void set_paused(bool paused) override;
  void reset() override { tables_.reset(); }

 private:
  struct Watch {
    Place place;
    lang::CompiledProbe compiled;
    Watchpoint point;
    std::atomic<bool> is_removed = false;
    uint64_t next_look_ns = 0;
  };
  struct Counts {
    uint64_t lost = 0;
    uint64_t lost_entries = 0;
    uint64_t faults = 0;
    size_t doubtful_threads = 0;
  };

  void take_started(kernel::SourceOutput& output);
  ir::Machine& machine_at(const Watch& watch, const WatchHit& hit, trace::AddressSpaceId space);
  Result<void> run(const Watch& watch, const WatchHit& hit, kernel::SourceOutput& output);

  const Options& options_;
  stacks::Symbolizer& symbolizer_;
  std::vector<std::shared_ptr<Watch>> added_;
  std::vector<std::weak_ptr<Watch>> started_;
  Mailbox<std::shared_ptr<Watch>> for_collector_;

  // The collector's.
  std::vector<std::shared_ptr<Watch>> watches_;
  std::deque<std::pair<std::shared_ptr<Watch>, WatchHit>> settled_;
  std::map<int32_t, ir::Machine> machines_;                              // by process
  std::map<uint32_t, std::vector<trace::AddressField>> address_fields_;  // by schema
  std::map<uint32_t, ir::MapShape> maps_;
  std::map<uint32_t, Counts> counts_;  // by probe
  TableTotals tables_;
  std::vector<std::pair<uint64_t, uint64_t>> pauses_;
  bool is_stopped_ = false;
  bool wants_to_stop_ = false;
};

}  // namespace weft::recording
