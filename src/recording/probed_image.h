// The work at each site of one loaded module, and the plans that put it there.
#pragma once

#include <map>
#include <set>

#include "lang/compiler.h"
#include "patch/patcher.h"
#include "recording/code_space.h"
#include "recording/coverage.h"
#include "recording/hooks.h"
#include "recording/instrument.h"

namespace weft::recording {

// Probe 0 stands for the sites that weft adds for itself.
using EntryOfProbe = std::function<patch::Entry(uint32_t probe)>;

class ProbedImage {
 public:
  explicit ProbedImage(LoadedImage loaded);

  [[nodiscard]] const LoadedImage& loaded() const { return *loaded_; }
  [[nodiscard]] trace::Site describe(const symbols::CodeSite& site) const;

  struct Binding {
    uint32_t probe = 0;
    const symbols::CodeSite* site = nullptr;
    lang::CompiledSite compiled;
    patch::Arrival arrival = patch::Arrival::any;
    std::optional<FileAddress> function_entry;  // needed if `compiled` has an entry program
    uint32_t frame = 0;                         // a fresh CallFrame id
    bool runs_at_unwind = false;
    bool only_follows = false;  // as in codegen::CallFrame
  };
  void add_probe(Binding binding);
  Result<void> add_return_probe(Binding binding);
  Result<void> add_built_in(uint32_t probe, const symbols::CodeSite& function, const FunctionWork& work);
  void add_support(const SupportWork& support);
  void add_hook(const Hook& hook);
  // Returns false if no call returns there.
  bool add_return_site(FileAddress address, std::shared_ptr<const codegen::BuiltIn> built_in);
  // While any image of the process has_frames(), all must see the exceptions and longjmps that abandon them.
  void watch_unwinding(bool watches);
  [[nodiscard]] bool has_frames() const { return !frames_.empty(); }
  // With the next plan, the code is as if the probe had never been added.
  void remove_probe(uint32_t probe);
  // The same for all return sites, once no image of the process has_tail_calls().
  void remove_return_sites();
  [[nodiscard]] bool has_tail_calls() const { return !handlers_.empty() || !needing_handlers_.empty(); }

  // Adds what has changed since the last commit() to `plan`.
  Result<void> plan(CodeSpace& space, layout::Plan& plan, const EntryOfProbe& entry_of);
  // What the last plan does for each probe.
  void report(Coverage& coverage) const;
  [[nodiscard]] std::vector<Error> reasons_for_traps() const;
  // For the places of weft's own that it leaves out, if any probe may be wrong without them.
  [[nodiscard]] const std::vector<Error>& doubts() const { return doubts_; }
  [[nodiscard]] bool has_hook(Hook::Kind kind) const;
  void commit();
  // After commit(): gives back the room of the code that has gone. `in_use` is the keeper's reply.
  void release_code(CodeSpace& space, std::span<const layout::DetourId> in_use);
  // The plan did not go in, and will not be tried again.
  void abandon(const Error& reason, Coverage& coverage);

  // Where the code of detours and of return handlers is. The latter go by their frames' ids.
  struct Holdings {
    std::map<layout::DetourId, RuntimeRange> detours;
    std::map<uint32_t, RuntimeRange> handlers;
  };
  [[nodiscard]] Holdings holdings() const;

  [[nodiscard]] bool completes_tail_calls_at(FileAddress address) const;
  [[nodiscard]] std::optional<Hook::Kind> hook_near(FileAddress address) const;
  [[nodiscard]] std::set<uint32_t> probes_near(FileAddress address) const;

 private:
  // The work at a function's entry and exits, of which a part alone would give wrong times or pairs.
  struct Pairing {
    std::vector<patch::SiteKey> sites;                // the entry first
    std::shared_ptr<const codegen::CallFrame> frame;  // null for `work`
    FunctionWork work;
  };
  struct Owner {
    uint32_t probe = 0;
    bool is_auxiliary = false;  // it only serves another site, and is listed only if it is slow or missing
    std::shared_ptr<const trace::Site> description;  // but for its address; a function's exits share one
    std::shared_ptr<const Pairing> pairing;

    [[nodiscard]] trace::Site site_at(FileAddress address) const;
  };
  struct Skip {
    uint32_t probe = 0;
    trace::Site site;
    Error reason;
  };
  struct SiteRecord {
    codegen::SiteWork work;
    std::vector<Owner> owners;
    std::optional<Hook::Kind> hook;
    bool is_installed = false;
  };
  struct Draft {
    Bytes code;
    std::vector<layout::Subroutines> handlers;
    patch::PatchUpdate update;
  };

  void note_shrunk(patch::SiteKey key);
  void drop_frame(const codegen::CallFrame& frame);
  void add_to_plan(Draft made, RuntimeRange taken, layout::Plan& plan);
  SiteRecord& change(patch::SiteKey key);
  // Without `exits`, the frame is never closed.
  std::shared_ptr<codegen::CallFrame> add_frame(Binding& binding, FileAddress entry,
                                                const std::vector<patch::FunctionExit>* exits,
                                                std::shared_ptr<const ir::Program> on_return);
  Result<Draft> draft(const CodeSpace::Room& room, const EntryOfProbe& entry_of);
  static patch::Entry entry_for(const SiteRecord& record, const EntryOfProbe& entry_of);
  // probed_image_refusals.cpp
  bool withdraw_refused(std::span<const patch::SiteOutcome> outcomes);
  void withdraw_site(patch::SiteKey key, const Error& reason);
  void withdraw_pairing(const std::shared_ptr<const Pairing>& pairing, patch::SiteKey refused,
                        const Error& reason);
  void reopen_without_exits(const Pairing& pairing);
  void leave_pairing(patch::SiteKey key, const Pairing& pairing);

  std::shared_ptr<const LoadedImage> loaded_;  // the same object in all copies
  patch::Patcher patcher_;
  std::map<patch::SiteKey, SiteRecord> sites_;
  std::set<patch::SiteKey> changed_;
  std::vector<std::shared_ptr<codegen::CallFrame>> needing_handlers_;
  std::set<uint32_t> frames_;
  std::optional<std::vector<FileAddress>> unwinding_sites_;  // while they are watched
  std::set<FileAddress> new_semaphores_;
  std::map<FileAddress, std::set<uint32_t>> semaphore_users_;
  std::map<layout::DetourId, RuntimeRange> detours_;
  std::map<uint32_t, RuntimeRange> handlers_;
  Holdings planned_;
  std::vector<layout::DetourId> replaced_;  // by the last plan
  Holdings gone_;

  // Removals that the next plan carries out. They outlast one that is abandoned.
  std::set<patch::SiteKey> shrunk_;
  std::set<patch::SiteKey> dropped_;
  std::set<FileAddress> lowered_semaphores_;
  std::set<uint32_t> dropped_frames_;
  std::map<uint32_t, RuntimeRange> dropped_handlers_;
  std::vector<patch::SiteOutcome> outcomes_;
  std::vector<Skip> skips_;  // since the last commit()
  std::vector<Error> doubts_;
};

}  // namespace weft::recording
