// The probes of one recording, by id: their compiled forms, and the places of their tables in a slot.
#pragma once

#include <map>

#include "lang/compiler.h"
#include "recording/collector/collector.h"
#include "recording/coverage.h"
#include "recording/options.h"

namespace weft::recording {

class ProbeSet {
 public:
  ProbeSet(const Options& options, lang::Compiler compiler, Coverage& coverage, Collector& collector)
      : probes_(options.probes),
        default_entry_(options.entry),
        compiler_(std::move(compiler)),
        coverage_(coverage),
        collector_(collector) {}

  // Ids start at 1. A removed probe keeps its id, and is no longer active.
  const lang::Probe& operator[](uint32_t id) const { return probes_[id - 1]; }
  [[nodiscard]] std::span<const lang::Probe> all() const { return probes_; }
  [[nodiscard]] size_t size() const { return probes_.size(); }
  [[nodiscard]] bool is_active(uint32_t id) const { return (*this)[id].body != nullptr; }
  // For id 0, the recording's --entry.
  [[nodiscard]] patch::Entry entry_of(uint32_t id) const;

  lang::Compiler& compiler() { return compiler_; }
  // Compiles the probe for more sites, and tells the collector what their records hold.
  Result<std::vector<lang::CompiledSite>> compile(uint32_t id, std::span<const lang::SiteContext> sites);
  // For records that no compiled probe writes. Returns the id that it gives the schema.
  uint32_t define_schema(trace::Schema schema);

  [[nodiscard]] const layout::TableSpace& tables() const { return tables_; }
  [[nodiscard]] bool has_tables(uint32_t id) const { return tables_of_probe_.contains(id); }
  [[nodiscard]] bool has_shared_maps() const;
  // Once the tables of all threads have been emptied, and the collector has been told so.
  void release_tables(uint32_t id);

  // Adds a probe on trial: the collector hears nothing of it until it is confirmed, so a failure leaves no
  // trace. A removed probe with the same text gets its id and its totals back.
  Result<uint32_t> start_trial(lang::Probe probe, patch::Entry entry);
  void confirm_trial();
  // Returns false if it has been confirmed already.
  bool withdraw_trial();
  // No process gets it from now on.
  void deactivate(uint32_t id);

 private:
  // What there was before the probe, and what the collector has not been told yet.
  struct Trial {
    uint32_t probe = 0;
    lang::Compiler::Checkpoint compiler;
    layout::TableSpace tables;
    std::map<uint32_t, bool> maps;
    Coverage::OfProbe coverage;
    std::vector<Collector::Definition> definitions;
  };

  void define(Collector::Definition definition);
  void define_map(const ir::MapShape& shape);
  Result<void> reserve_tables(const ir::Program& program);

  std::vector<lang::Probe> probes_;
  patch::Entry default_entry_;
  lang::Compiler compiler_;
  Coverage& coverage_;
  Collector& collector_;
  layout::TableSpace tables_;
  std::map<uint32_t, bool> maps_;                      // by id: whether its entries are in the pool
  std::multimap<uint32_t, uint32_t> tables_of_probe_;  // their schemas
  std::map<uint32_t, patch::Entry> entries_of_added_;
  std::optional<Trial> trial_;
};

}  // namespace weft::recording
