// What all processes of a recording have in common.
#pragma once

#include <unordered_set>

#include "lang/compiler.h"
#include "process/keeper_link.h"
#include "recording/collector.h"
#include "recording/coverage.h"
#include "recording/kernel_side.h"
#include "recording/options.h"
#include "recording/resolver.h"

namespace weft::recording {

struct Workshop {
  Workshop(const Options& chosen, process::KeeperLink& link, lang::Compiler probe_compiler);

  // Compiles the probe for more sites, and tells the collector what their records hold.
  Result<std::vector<lang::CompiledSite>> compile(uint32_t probe, std::span<const lang::Place> places);
  // For records that no compiled probe writes. Returns the id that it gives the schema.
  uint32_t define_schema(trace::Schema schema);
  [[nodiscard]] codegen::Environment environment() const;
  // Measured since the recording began.
  [[nodiscard]] double ticks_per_ns() const;
  // For the closing summary. The same kind is kept only a few times.
  void add_notice(Error notice);

  const Options& options;
  process::KeeperLink& keeper;
  const ClockSample started = sample_clocks();
  const layout::SlotGeometry geometry;
  ImageFinder finder;
  Resolver resolver;
  lang::Compiler compiler;
  KernelSide kernel;
  layout::TableSpace tables;
  std::unordered_set<uint32_t> schemas_with_fields;
  Coverage coverage;
  Symbolizer symbolizer;
  Collector collector;
  std::vector<Error> notices;
};

}  // namespace weft::recording
