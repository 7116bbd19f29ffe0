#include "lang/availability.h"

namespace weft::lang {
namespace {

// A site that knows more of the expression says more about what is wrong with it.
int rank_of(const Error& reason) {
  if (reason.name == "probe.needs_debug_information") return 0;
  return is_unknown_name(reason) ? 1 : 2;
}

}  // namespace

bool is_unknown_name(const Error& failure) {
  return failure.name == "probe.needs_debug_information" || failure.name == "probe.no_such_variable" ||
         failure.name == "probe.no_such_argument" || failure.name == "probe.no_result";
}

void Availability::note_absent(Subject subject, const Error& reason) {
  History& history = subjects_[subject];
  if (history.is_present) return;
  if (history.reason && explained_ != subject && rank_of(reason) <= rank_of(*history.reason)) return;
  history.reason = reason;
  history.place = place_;
}

std::optional<size_t> Availability::start_explaining() {
  for (const auto& [subject, history] : subjects_) {
    if (history.is_present) continue;
    explained_ = subject;
    return history.place;
  }
  return std::nullopt;
}

void Availability::forget_absences() {
  explained_.reset();
  std::erase_if(subjects_, [](const auto& entry) { return !entry.second.is_present; });
}

}  // namespace weft::lang
