// The collector's way to the recording's output. Each item goes out after the schemas, symbols and thread
// names that explain it.
#pragma once

#include "recording/collector/mailbox.h"
#include "recording/collector/preamble.h"
#include "recording/collector/thread_names.h"
#include "stacks/symbolizer.h"

namespace weft::recording {

struct SchemaDefinition {
  trace::Schema schema;
  std::vector<trace::AddressField> address_fields;
  bool is_of_keys = false;  // and not of events
};

// Only define() is for other threads than the collector's.
class Outlet {
 public:
  struct KnownSchema {
    uint32_t probe = 0;
    uint16_t fixed_size = UINT16_MAX;
    std::vector<trace::AddressField> address_fields;
    bool follows_event = false;
  };
  using Definition = std::variant<SchemaDefinition, trace::Probe>;

  // `observe` sees each item first.
  Outlet(stacks::Symbolizer& symbolizer, std::function<void(const trace::Item&)> observe)
      : symbolizer_(symbolizer), observe_(std::move(observe)) {}

  // `opening` are the Run and the Probes.
  Result<void> open(trace::Sink& sink, std::span<const trace::Item> opening);
  void define(Definition definition) { definitions_.post(std::move(definition)); }
  void take_definitions();
  void deliver(const trace::Item& item);
  // Gives `second` all definitions so far, and then what `add_contents` writes to the sink that it is given.
  Result<void> write_copy(trace::Sink& second, const std::function<Result<void>(trace::Sink&)>& add_contents);

  // By id.
  [[nodiscard]] std::span<const KnownSchema> schemas() const { return schemas_; }
  [[nodiscard]] bool has_event_schemas() const { return has_event_schemas_; }
  void name_addresses(trace::AddressSpaceId space, ByteView record, const KnownSchema& schema);

  ThreadNames& thread_names() { return thread_names_; }
  void note_last_name(const trace::ThreadName& last);
  void update_thread_names();

  // The first failure is kept, and nothing goes out after it.
  void check(const Result<void>& outcome) {
    if (!outcome && status_) status_ = outcome;
  }
  [[nodiscard]] const Result<void>& status() const { return status_; }

 private:
  stacks::Symbolizer& symbolizer_;
  std::function<void(const trace::Item&)> observe_;
  Mailbox<Definition> definitions_;
  std::vector<KnownSchema> schemas_;
  bool has_event_schemas_ = false;
  ThreadNames thread_names_;
  std::optional<NamingSink> naming_;
  std::optional<Preamble> sink_;
  Result<void> status_;
};

}  // namespace weft::recording
