#include "analysis/profile_feeders.h"

namespace weft::analysis {

ProfileReader::ProfileReader() {
  feeders_.push_back(make_sample_feeder());
  feeders_.push_back(make_probe_stack_feeder());
  feeders_.push_back(make_lock_feeder());
  feeders_.push_back(make_call_feeder());
}

Result<void> ProfileReader::accept(const trace::Item& item) {
  if (const auto* run = std::get_if<trace::Run>(&item)) {
    profile().start_unix_ns = run->start_unix_ns;
    profile().command = run->command;
    start_ns_ = run->start.nanoseconds;
  } else if (const auto* watermark = std::get_if<trace::Watermark>(&item)) {
    profile().duration_ns = watermark->clock.nanoseconds - start_ns_;
  } else if (const auto* summary = std::get_if<trace::Summary>(&item)) {
    profile().duration_ns = summary->end.nanoseconds - start_ns_;
  } else if (const auto* symbol = std::get_if<trace::Symbol>(&item)) {
    builder_.name(*symbol);
  }
  for (const std::unique_ptr<ProfileFeeder>& feeder : feeders_) feeder->take(item, builder_);
  return {};
}

Result<void> ProfileReader::finish() {
  for (const std::unique_ptr<ProfileFeeder>& feeder : feeders_) feeder->finish(builder_);
  return {};
}

}  // namespace weft::analysis
