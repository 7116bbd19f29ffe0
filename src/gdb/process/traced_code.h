// The modules of a process, and the plans that put one run's tracepoints into them.
#pragma once

#include <list>

#include "gdb/process/keeper_client.h"
#include "gdb/server.h"
#include "gdb/trace_engine.h"
#include "recording/unloaded_code.h"

namespace weft::gdb {

class TracedCode {
 public:
  TracedCode(const KeeperClient& keeper, stacks::ImageFinder& finder, patch::Entry entry, Notify notify);

  // Catches up with the libraries that have come and gone, and gives the new ones weft's own hooks. One
  // that has come back to the same place gets its tracepoints again.
  Result<void> rescan();
  // All of them or none.
  Result<void> add(std::span<const TraceSite> sites);
  // If one of the hooks asked to stop there: why.
  [[nodiscard]] std::optional<Error> reason_for_stop_at(RuntimeAddress site) const;

 private:
  struct KnownSite {
    TraceSite site;
    RuntimeRange image;
    uint64_t inode = 0;
    bool is_unloaded = false;
  };

  Result<void> restore_reloaded_sites();
  Result<void> install();
  Result<void> try_to_install(recording::Coverage& coverage);

  const KeeperClient& keeper_;
  stacks::ImageFinder& finder_;
  patch::Entry entry_;
  Notify notify_;
  recording::CodeSpace space_;
  std::list<recording::ProbedImage> images_;
  recording::UnloadedCode unloaded_;
  std::vector<KnownSite> sites_;
  uint32_t site_count_ = 0;
};

}  // namespace weft::gdb
