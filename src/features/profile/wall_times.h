// Where the threads' time went under --wall, with the waits for work set apart.
#pragma once

#include "outputs/view.h"

namespace weft::profiling {

class WallTimes {
 public:
  void add(int32_t tid, const std::string& name, trace::StackId stack, uint64_t samples,
           uint64_t nanoseconds);
  void clear() { threads_.clear(); }

  // The tables `wall_time`, `idle_time` and `thread_time`. Returns the rows of `samples` that are not idle.
  trace::Table add_tables(trace::TableList& tables, const trace::Table& samples) const;

 private:
  struct Share {
    uint64_t samples = 0;
    uint64_t nanoseconds = 0;
  };
  struct Thread {
    std::string name;
    std::map<trace::StackId, Share> stacks;
  };

  std::map<int32_t, Thread> threads_;
};

// `tables` has those.
void append_wall_text(std::string& out, const trace::TableList& tables, const outputs::View& view);

}  // namespace weft::profiling
