// A StackProfile in the formats of other tools.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/stack_profile.h"
#include "outputs/totals.h"

namespace weft::outputs {

// Stands in for the frames that a cut stack lacks.
constexpr std::string_view kCutFrame = "[cut]";

// Reads a whole trace for its stacks.
class RecordedStacks final : public trace::Sink {
 public:
  explicit RecordedStacks(ViewMaker make_view) : totals_(make_view, {.stacks = true}, Format::text) {}

  Result<void> accept(const trace::Item& item) override {
    totals_.take(item);
    if (const auto* watermark = std::get_if<trace::Watermark>(&item)) end_ns_ = watermark->clock.nanoseconds;
    if (const auto* summary = std::get_if<trace::Summary>(&item)) end_ns_ = summary->end.nanoseconds;
    return {};
  }
  Result<void> finish() override {
    profile = analysis::profile_of(totals_.results(nullptr).all_tables());
    return {};
  }
  [[nodiscard]] const trace::Run& run() const { return totals_.run(); }
  [[nodiscard]] uint64_t duration_ns() const {
    const uint64_t end = std::min(end_ns_ - std::min(end_ns_, run().start.nanoseconds), run().to_ns);
    return end - std::min(end, run().from_ns);
  }

  analysis::StackProfile profile;

 private:
  Totals totals_;
  uint64_t end_ns_ = 0;
};

// One line for each stack, outermost frame first, as flame graph tools read it.
std::string folded_stacks(const analysis::StackProfile& profile);

// A gzipped profile.proto. Nothing if memory runs out.
std::optional<std::string> pprof_profile(const RecordedStacks& recorded);

struct GmonFile {
  std::string name;  // safe as a file's name, and unique
  std::string content;
};

// NAME.gmon for each module with time or calls in it; for one that has no file, also NAME.syms for `gprof
// -S`.
std::vector<GmonFile> gmon_files(const analysis::StackProfile& profile);

}  // namespace weft::outputs
