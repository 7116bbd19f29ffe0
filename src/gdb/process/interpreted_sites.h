// Tracepoints that the reference interpreter runs in weft, while their thread waits. For comparison and
// tests.
#pragma once

#include <map>

#include "gdb/process/keeper_client.h"
#include "gdb/trace_engine.h"
#include "layout/shared_header.h"

namespace weft::gdb {

class InterpretedSites {
 public:
  // What goes into the target in a program's place. The keeper reports the thread as Held.
  static ir::Program waiting_program();

  void add(const TraceSite& site) { programs_.emplace(site.address, site.program); }
  // Runs the programs of the place where the thread is. Returns false if it has none.
  bool run(const KeeperClient& keeper, int32_t tid, layout::SharedHeader& header);

  void drain(const TraceEngine::RecordVisitor& visit);
  [[nodiscard]] uint64_t faults() const { return faults_; }

 private:
  std::multimap<RuntimeAddress, std::shared_ptr<const ir::Program>> programs_;
  std::vector<std::pair<int32_t, Bytes>> records_;  // with their threads
  uint64_t faults_ = 0;
};

}  // namespace weft::gdb
