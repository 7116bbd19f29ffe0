#pragma once

#include <unordered_map>

#include "trace/items.h"

namespace weft::recording {

// Counts samples by their stacks, for a snapshot, which has no events.
class SampleTally {
 public:
  void take(const trace::Item& item);
  // A sum of weights, whose keys are sample records. Nothing if there are no samples.
  [[nodiscard]] std::optional<trace::Aggregate> aggregate() const;

 private:
  struct Sum {
    uint64_t count = 0;
    uint64_t weight = 0;
  };

  void add(trace::AddressSpaceId space, ByteView record);

  std::optional<uint32_t> schema_;
  std::unordered_map<trace::AddressSpaceId, std::unordered_map<std::string, Sum>> sums_;
  size_t held_bytes_ = 0;
};

}  // namespace weft::recording
