// The front end's side of one target: its images, and the plans that keep its probes in place.
#pragma once

#include <set>

#include "layout/shared_header.h"
#include "recording/probe_placer.h"
#include "recording/unwind_tables.h"

namespace weft::recording {

class TracedProcess {
 public:
  enum class Origin : uint8_t { attached, executed, forked };
  // A wrapper is the first process, and yet need not have what the probes name.
  enum class Role : uint8_t { program, wrapper };

  // `on_first_plan` is given for the process with which the recording starts. It runs when the probes are
  // known to be good, before they go in.
  TracedProcess(RecordingContext& context, process::TargetId id, int32_t pid, Origin origin,
                std::function<Result<void>()> on_first_plan, Role role = Role::program);
  // For a forked child that has kept the probes of `parent`, which has not changed since.
  TracedProcess(const TracedProcess& parent, const process::NewTarget& child);

  [[nodiscard]] int32_t pid() const { return pid_; }
  [[nodiscard]] bool was_running() const { return origin_ == Origin::attached; }
  // A program that has just been executed gets its probes once the loader has mapped its libraries.
  [[nodiscard]] bool has_probes() const { return has_probes_; }

  // The variables of `set` start as `parent` has them, if there is one.
  Result<void> start(const TracedProcess* parent);
  // In its place, for such a child. That may be running, or even gone.
  Result<void> take_over(const process::Inheritance& inheritance);
  Result<void> on_libraries_changed();
  void on_return_site_wanted(RuntimeAddress address);
  Result<void> on_instrument_asked(uint32_t slot);
  void note_outage(const process::ProbesLost& lost);
  // What a recording that began with this process would have been refused with.
  std::optional<Error> explain_unmatched(uint32_t probe);
  // If one of weft's own hooks asked to stop there: why.
  [[nodiscard]] std::optional<Error> reason_for_stop_at(RuntimeAddress site) const;

  // Adding a probe has three steps. After the first two, only weft itself has changed.
  Result<void> catch_up_with_libraries();
  // With `must_match`, a location that names nothing is a failure.
  Result<void> prepare_probe(uint32_t id, bool must_match);
  Result<void> install_prepared();
  void abandon_probe(uint32_t id);
  // Restores the code. If the probe aggregates, the threads' tables are emptied too.
  Result<void> remove_probe(uint32_t id);
  Result<void> take_tables();
  void set_paused(bool paused);

 private:
  [[nodiscard]] layout::SharedHeader& header() const { return header_.as<layout::SharedHeader>(); }
  [[nodiscard]] ProbedProcess as_probed_process() const;
  [[nodiscard]] std::vector<const LoadedImage*> loaded_images() const;
  [[nodiscard]] bool loader_is_done() const;
  [[nodiscard]] bool libraries_matter() const;
  [[nodiscard]] bool needs_return_sites() const;
  [[nodiscard]] EntryOfProbe entries() const;
  Result<void> rescan();
  // traced_process_libraries.cpp
  void forget_image(const ProbedImage& image);
  Result<void> enter_space(trace::AddressSpaceId space);
  Result<void> tell_instrument_of_space(trace::AddressSpaceId space);
  void note_stale_probes(const LoadedImage& changed);
  void compile_stale_probes(std::span<const LoadedImage* const> fresh);

  bool add_loader_hook();
  void add_renaming_hooks();
  Result<void> bind(std::span<const LoadedImage* const> fresh, ProbePlacer::Occasion occasion);
  Result<void> probe_fresh_images(bool relocated);
  Result<void> install(bool holds_first_probes = false, bool takes_tables = false);
  void want_unwind_tables();
  Result<layout::Plan> make_plan(CodeSpace& space, std::vector<UnwindTables::Table>& tables);
  Result<void> share(uint64_t code_size = 0);
  [[nodiscard]] bool needs_pool() const;
  [[nodiscard]] bool fills_rings() const;
  Result<void> warm_pool();
  Result<void> open_shared_memory(uint64_t keepers_descriptor);
  Result<void> prepare_common_area(std::span<const LoadedImage* const> fresh);
  Result<void> show_kernel_facts();

  RecordingContext& context_;
  process::TargetId id_;
  int32_t pid_;
  Origin origin_;
  Role role_;
  std::function<Result<void>()> on_first_plan_;

  ProbedImages images_;
  std::vector<const LoadedImage*> unbound_;
  std::vector<const LoadedImage*> without_unwind_table_;
  UnloadedCode unloaded_;
  UnwindTables unwind_tables_;
  std::set<RuntimeAddress> return_sites_;  // that are noted in the header
  std::shared_ptr<SpaceLog> spaces_;
  ProbePlacer placer_;
  CodeSpace code_space_;
  std::set<uint32_t> stale_probes_;  // their `$caller == FUNCTION` has the wrong addresses
  std::shared_ptr<Descriptor> shared_file_;
  Mapping header_;
  std::vector<uint64_t> inherited_variables_;
  uint64_t start_ticks_ = 0;
  bool has_probes_ = false;
  bool has_loader_hook_ = false;
  bool has_unwind_tables_ = false;
  bool has_own_list_ = true;  // of images; another thread of a parent may load or unload one during the fork
};

}  // namespace weft::recording
