#include "features/why/failure_log.h"

#include <set>

#include "error/records.h"
#include "syscalls/failure_record.h"
#include "trace/records.h"

namespace weft::why {
namespace {

class FailureLog final : public trace::Sink {
 public:
  FailureLog(std::string path, std::unique_ptr<trace::Sink> next)
      : path_(std::move(path)), next_(std::move(next)) {}

  Result<void> accept(const trace::Item& item) override {
    WEFT_TRY(next_->accept(item));
    const auto* schema = std::get_if<trace::Schema>(&item);
    if (schema != nullptr && schema->kind == trace::SchemaKind::failure) schemas_.insert(schema->id);
    const auto* events = std::get_if<trace::Events>(&item);
    if (events == nullptr) return {};
    Result<void> logged;
    trace::for_each_record(events->records, [&](const trace::RecordFrame& frame, ByteView record) {
      if (logged && schemas_.contains(frame.schema)) logged = log(record, events->pid);
    });
    return logged;
  }

  Result<void> finish() override { return next_->finish(); }

 private:
  // A log holds nothing but records, so the first says which call it was.
  Result<void> log(ByteView record, int32_t pid) {
    std::optional<syscalls::FailedCall> failed = syscalls::read_failure_record(record);
    if (!failed || failed->causes.empty()) return {};
    Error& cause = failed->causes.front();
    for (const ErrorField& field :
         {ErrorField("call", failed->call.name()), {"errno", Errno{failed->error_number}}, {"caller", pid}}) {
      if (cause.find(field.name) == nullptr) cause.fields.push_back(field);
    }
    return append_to_log(path_, failed->causes);
  }

  std::string path_;
  std::unique_ptr<trace::Sink> next_;
  std::set<uint32_t> schemas_;
};

}  // namespace

std::unique_ptr<trace::Sink> make_failure_log(std::string path, std::unique_ptr<trace::Sink> next) {
  return std::make_unique<FailureLog>(std::move(path), std::move(next));
}

}  // namespace weft::why
