#include "recording/collector/preamble.h"

#include <utility>

namespace weft::recording {

Result<void> Preamble::accept(const trace::Item& item) {
  samples_.take(item);
  if (const auto* symbol = std::get_if<trace::Symbol>(&item)) {
    symbols_.insert_or_assign({symbol->space, symbol->address}, *symbol);
    copy(item);
  } else if (std::holds_alternative<trace::Run>(item) || std::holds_alternative<trace::Probe>(item) ||
             std::holds_alternative<trace::Schema>(item)) {
    definitions_.push_back(item);
    copy(item);
  }
  return next_.accept(item);
}

void Preamble::copy(const trace::Item& item) {
  if (copy_ != nullptr && copied_) copied_ = copy_->accept(item);
}

void Preamble::start_copying(trace::Sink& second) {
  copy_ = &second;
  for (const trace::Item& item : definitions_) copy(item);
  for (const auto& [place, symbol] : symbols_) copy(symbol);
  if (std::optional<trace::Aggregate> samples = samples_.aggregate()) copy(std::move(*samples));
}

Result<void> Preamble::stop_copying() {
  copy_ = nullptr;
  return std::exchange(copied_, {});
}

}  // namespace weft::recording
