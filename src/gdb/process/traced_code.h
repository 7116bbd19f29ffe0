// The modules of a process, and the plans that put one run's tracepoints into them.
#pragma once

#include <list>

#include "gdb/process/keeper_client.h"
#include "gdb/server.h"
#include "gdb/trace_engine.h"
#include "recording/probed_image.h"

namespace weft::gdb {

class TracedCode {
 public:
  TracedCode(const KeeperClient& keeper, recording::ImageFinder& finder, Notify notify);

  // Catches up with the libraries that have come and gone, and gives the new ones weft's own hooks.
  Result<void> rescan();
  // All of them or none.
  Result<void> add(std::span<const TraceSite> sites, bool traps_only);
  // If one of the hooks asked to stop there: why.
  [[nodiscard]] std::optional<Error> reason_for_stop_at(RuntimeAddress site) const;

 private:
  Result<void> install(bool traps_only);
  Result<void> try_to_install(bool traps_only, recording::Coverage& coverage);

  const KeeperClient& keeper_;
  recording::ImageFinder& finder_;
  Notify notify_;
  recording::CodeSpace space_;
  std::list<recording::ProbedImage> images_;
  std::vector<RuntimeRange> unloaded_;
  uint32_t site_count_ = 0;
};

}  // namespace weft::gdb
