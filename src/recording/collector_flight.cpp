// Ties the flight recorder to the collector.
#include <poll.h>
#include <sys/eventfd.h>

#include "recording/collector.h"
#include "recording/flight/recorder.h"
#include "trace/records.h"

namespace weft::recording {

void Collector::record_in_flight(const Options& options) {
  const auto poll_sources = [this] {
    const Result<uint64_t> complete_until = feed_ ? feed_->advance(UINT64_MAX) : UINT64_MAX;
    check(complete_until ? Result<void>() : complete_until.error());
    return complete_until ? *complete_until : UINT64_MAX;
  };
  const auto admit = [this](trace::AddressSpaceId space, ByteView record) {
    const uint32_t id = trace::frame_of(record).schema;
    if (id >= schemas_.size() || record.size() < schemas_[id].fixed_size) return false;
    if (!schemas_[id].address_fields.empty() && status_)
      check(symbolizer_.name_addresses(space, record, schemas_[id].address_fields, *sink_));
    return true;
  };
  const auto count_event = [this](uint32_t schema, bool is_from_kernel) {
    if (is_from_kernel) return feed_->count_event(schema);
    const KnownSchema& known = schemas_[schema];
    if (known.probe != 0 && !known.follows_event) summary_.probes[known.probe - 1].events++;
  };
  const auto notify = [this, &options](const Error& notice) {
    if (status_) options.notify(notice);
  };
  flight_ = std::make_unique<flight::Recorder>(
      options, geometry_, symbolizer_,
      flight::Host{[this](const trace::Item& item) { deliver(item); }, poll_sources,
                   [this] { take_definitions(); }, admit, count_event, notify});
}

void Collector::divert_feed_to_flight() {
  feed_->divert([this](const KernelFeed::Origin& origin, ByteView record, uint64_t ticks) {
    flight_->add_kernel({origin.thread.pid, origin.thread.tid, origin.stamp, origin.space.value_or(0),
                         static_cast<uint16_t>(origin.source), origin.space.has_value()},
                        record, ticks);
  });
}

void Collector::clear_history(Done done) {
  const auto clear = [this] {
    flight_->clear();
    return status_;
  };
  post_task({clear, std::move(done)});
}

// One round. No watermark goes out between snapshots, since the next one will have older events.
void Collector::fly() {
  const timespec pause{0, static_cast<long>(flight_->poll())};
  run_due_tasks();
  if (feed_ && feed_->has_more_to_read()) return;
  pollfd wake{wake_collector_.get(), POLLIN, 0};
  eventfd_t count = 0;
  if (ppoll(&wake, 1, &pause, nullptr) > 0) eventfd_read(wake.fd, &count);
}

}  // namespace weft::recording
