// What all processes of a recording have in common.
#pragma once

#include <map>

#include "lang/compiler.h"
#include "process/keeper_link.h"
#include "recording/collector.h"
#include "recording/coverage.h"
#include "recording/kernel_side.h"
#include "recording/omissions.h"
#include "recording/options.h"
#include "recording/resolver.h"
#include "recording/unwind_tables.h"

namespace weft::recording {

struct Workshop {
  Workshop(const Options& chosen, process::KeeperLink& link, lang::Compiler probe_compiler);

  // Compiles the probe for more sites, and tells the collector what their records hold.
  Result<std::vector<lang::CompiledSite>> compile(uint32_t probe, std::span<const lang::SiteContext> places);
  // For records that no compiled probe writes. Returns the id that it gives the schema.
  uint32_t define_schema(trace::Schema schema);
  [[nodiscard]] codegen::Environment environment() const;
  // Measured once, so that a reader can turn the probes' durations back into ticks.
  double ticks_per_ns();
  // For the closing summary. The same kind is kept only a few times.
  void add_notice(Error notice) { omissions.add_notice(std::move(notice)); }
  // Adds the sites and the notices. It takes the lock of the modules, which guards those too.
  void complete(trace::Summary& summary);

  [[nodiscard]] bool is_active(uint32_t probe) const { return probes[probe - 1].body != nullptr; }
  // For probe 0, the recording's.
  [[nodiscard]] patch::Entry entry_of(uint32_t probe) const;
  // Makes the probe one of the recording's on trial: the collector hears nothing of it until confirm_probe().
  // One that was removed and has the same text is taken up again, with its id and its totals.
  Result<uint32_t> try_probe(lang::Probe probe, patch::Entry entry);
  void confirm_probe();
  // Returns false if it was confirmed.
  bool withdraw_probe();
  // No process gets it from now on.
  void deactivate(uint32_t probe);
  // Once the tables of all threads have been emptied, and the collector has been told so.
  void release_tables(uint32_t probe);
  [[nodiscard]] bool has_tables(uint32_t probe) const { return tables_of_probe_.contains(probe); }

  const Options& options;
  process::KeeperLink& keeper;
  const ClockSample started = sample_clocks();
  const layout::SlotGeometry geometry;
  std::vector<lang::Probe> probes;  // by id, with those that were added or removed later
  bool is_paused = false;
  std::atomic<uint64_t> memory_added = 0;  // to any one process
  stacks::ImageFinder finder;
  EncodedUnwindTables unwind_tables;
  Resolver resolver;
  lang::Compiler compiler;
  KernelSide kernel;
  layout::TableSpace tables;
  Coverage coverage;
  Omissions omissions;
  stacks::Symbolizer symbolizer;
  Collector collector;

 private:
  std::optional<double> ticks_per_ns_;
  struct Trial {
    uint32_t probe = 0;
    lang::Compiler::Checkpoint compiler;
    layout::TableSpace tables;
    Coverage::OfProbe coverage;
    std::vector<Collector::Definition> definitions;
  };

  void define(Collector::Definition definition);
  Result<void> reserve_tables(const ir::Program& program);

  std::multimap<uint32_t, uint32_t> tables_of_probe_;  // their schemas
  std::map<uint32_t, patch::Entry> entries_of_added_;
  std::optional<Trial> trial_;
};

}  // namespace weft::recording
