// Connects the parts that all processes of a recording share.
#pragma once

#include "process/keeper_link.h"
#include "recording/kernel_side.h"
#include "recording/omissions.h"
#include "recording/probe_set.h"
#include "recording/resolver.h"
#include "recording/tick_rate.h"
#include "recording/unwind_tables.h"
#include "recording/watch/watches.h"

namespace weft::recording {

struct RecordingContext {
  RecordingContext(const Options& chosen, process::KeeperLink& link, lang::Compiler compiler);

  [[nodiscard]] codegen::Environment environment() const;
  // Those that have been added, once the collector knows their probes.
  void start_watches();

  const Options& options;
  process::KeeperLink& keeper;
  const layout::SlotGeometry geometry;
  TickRate clock;
  std::atomic<uint64_t> memory_added = 0;  // the most, to any one process

  // The lock of the modules, which the symbolizer has, guards all of these.
  stacks::Symbolizer symbolizer;
  stacks::ImageFinder finder;
  EncodedUnwindTables unwind_tables;
  Resolver resolver;
  Coverage coverage;
  Omissions omissions;
  ProbeSet probes;

  KernelSide kernel;
  Watches watches;
  Collector collector;  // last, since its thread uses the others until it is destroyed

 private:
  // Adds the sites and the notices.
  void complete(trace::Summary& summary);

  bool polls_watches_ = false;
};

}  // namespace weft::recording
