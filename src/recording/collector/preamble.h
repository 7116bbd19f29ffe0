#pragma once

#include <map>
#include <utility>

#include "recording/collector/sample_tally.h"
#include "trace/items.h"

namespace weft::recording {

// Passes all items on, and keeps those that say what later ones mean, so that a second stream can start at
// any time.
class Preamble final : public trace::Sink {
 public:
  explicit Preamble(trace::Sink& next) : next_(next) {}

  Result<void> accept(const trace::Item& item) override;
  Result<void> finish() override { return next_.finish(); }

  // Gives `second` all that is kept, and all further such items until stop_copying().
  void start_copying(trace::Sink& second);
  // Returns its first failure, which is none of the recording's.
  Result<void> stop_copying();

 private:
  void copy(const trace::Item& item);

  trace::Sink& next_;
  std::vector<trace::Item> definitions_;
  std::map<std::pair<trace::AddressSpaceId, RuntimeAddress>, trace::Symbol> symbols_;
  SampleTally samples_;
  trace::Sink* copy_ = nullptr;
  Result<void> copied_;
};

}  // namespace weft::recording
