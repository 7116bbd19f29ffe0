#include "recording/collector/outlet.h"

namespace weft::recording {

Result<void> Outlet::open(trace::Sink& sink, std::span<const trace::Item> opening) {
  sink_.emplace(naming_.emplace(thread_names_, sink));
  for (const trace::Item& item : opening) WEFT_TRY(sink_->accept(item));
  return {};
}

void Outlet::take_definitions() {
  for (Definition& definition : definitions_.take_all()) {
    auto* it = std::get_if<SchemaDefinition>(&definition);
    if (it == nullptr) {
      deliver(std::get<trace::Probe>(std::move(definition)));
      continue;
    }
    if (it->schema.id >= schemas_.size()) schemas_.resize(it->schema.id + 1);
    schemas_[it->schema.id] = {it->schema.probe, it->schema.fixed_size, std::move(it->address_fields),
                               it->schema.follows_event};
    has_event_schemas_ |= !it->is_of_keys;
    deliver(std::move(it->schema));
  }
}

void Outlet::deliver(const trace::Item& item) {
  observe_(item);
  if (status_) check(sink_->accept(item));
}

Result<void> Outlet::write_copy(trace::Sink& second,
                                const std::function<Result<void>(trace::Sink&)>& add_contents) {
  take_definitions();
  sink_->start_copying(second);
  NamingSink naming(thread_names_, second);
  const Result<void> added = add_contents(naming);
  WEFT_TRY(sink_->stop_copying());
  WEFT_TRY(added);
  return second.finish();
}

void Outlet::name_addresses(trace::AddressSpaceId space, ByteView record, const KnownSchema& schema) {
  if (status_ && !schema.address_fields.empty())
    check(symbolizer_.name_addresses(space, record, schema.address_fields, *sink_));
}

void Outlet::note_last_name(const trace::ThreadName& last) {
  thread_names_.note_last(last);
  if (status_) check(naming_->update(last.pid, last.tid));
}

void Outlet::update_thread_names() {
  if (status_) check(naming_->update_all());
}

}  // namespace weft::recording
