#include "gdb/process/process_engine.h"

#include <atomic>

namespace weft::gdb {

Result<void> ProcessEngine::begin_run() {
  rings_.reset();
  interpreted_ = {};
  const patch::Entry usual = mode_ == TracepointMode::jump ? patch::Entry::jump : patch::Entry::any;
  code_.emplace(keeper_, finder_, mode_ == TracepointMode::trap ? patch::Entry::trap : usual, notify_);
  // A fresh page costs a thread ten times what its frames do, so the rings are touched first.
  const process::Share request{.target = keeper_.target,
                               .geometry = ThreadRings::geometry(),
                               .touch_rings = true,
                               .wait_when_full = true,
                               .memory_limit = keeper_.memory_limit,
                               .needs_pool = true};
  const uint64_t number = WEFT_TRY(keeper_.link.ask(request)).at(0);
  is_installed_ = true;
  rings_ = WEFT_TRY(
      ThreadRings::open(process::proc_path(keeper_.link.pid(), "fd/" + std::to_string(number)), notify_));
  std::atomic_ref(rings_->header().paused).store(0);
  take_reports_();
  return {};
}

Result<void> ProcessEngine::add(std::span<const TraceSite> sites) {
  if (!is_installed_) WEFT_TRY(begin_run());
  WEFT_TRY(code_->rescan());
  for (const TraceSite& site : sites) rings_->note_probe(site.program->probe);
  if (mode_ != TracepointMode::interpreted) return code_->add(sites);

  const auto waiting = std::make_shared<const ir::Program>(InterpretedSites::waiting_program());
  std::vector<TraceSite> stand_ins;
  for (const TraceSite& site : sites) stand_ins.push_back({site.address, waiting});
  WEFT_TRY(code_->add(stand_ins));
  for (const TraceSite& site : sites) interpreted_.add(site);
  return {};
}

Result<void> ProcessEngine::install(std::span<const TraceSite> sites) {
  const bool is_new_run = !is_installed_;
  Result<void> outcome = add(sites);
  if (!outcome && is_new_run) std::ignore = remove_all();
  return outcome;
}

Result<void> ProcessEngine::remove_all() {
  if (!is_installed_) return {};
  const auto outcome = keeper_.ask(process::debug::Uninstall{});
  if (!outcome && outcome.error().name != "target.ended") return outcome.error();
  is_installed_ = false;
  // What the keeper has said of this run's threads must not be taken for the next run's.
  take_reports_();
  return {};
}

uint64_t ProcessEngine::variable(uint32_t index) const {
  return rings_ ? std::atomic_ref(rings_->header().variables.at(index)).load() : 0;
}

void ProcessEngine::set_variable(uint32_t index, uint64_t value) {
  if (rings_) std::atomic_ref(rings_->header().variables.at(index)).store(value);
}

void ProcessEngine::drain(const RecordVisitor& visit) {
  take_reports_();
  if (!rings_) return;
  interpreted_.drain(visit);
  for (const uint32_t slot : rings_->drain(visit)) {
    if (is_installed_) keeper_.link.tell(process::ReleaseSlot{keeper_.target, slot});
  }
}

TraceLosses ProcessEngine::losses() {
  TraceLosses losses = rings_ ? rings_->losses() : TraceLosses{};
  losses.faults += interpreted_.faults();
  return losses;
}

void ProcessEngine::take(const process::Report& report) {
  if (!rings_) return;
  if (const auto* started = std::get_if<process::ThreadStarted>(&report)) rings_->add(*started);
  if (const auto* ended = std::get_if<process::ThreadEnded>(&report)) rings_->end(*ended);
  if (const auto* held = std::get_if<process::Held>(&report); held != nullptr && is_installed_)
    on_held(*held);
}

void ProcessEngine::on_held(const process::Held& held) {
  if (!interpreted_.run(keeper_, held.tid, rings_->header())) {
    const Result<void> rescanned = code_->rescan();
    if (!rescanned && rescanned.error().name != "target.ended") notify_(rescanned.error());
  }
  keeper_.link.tell(process::Resume{held.target, held.tid});
}

std::optional<Error> ProcessEngine::reason_for_stop_at(RuntimeAddress site) const {
  return is_installed_ ? code_->reason_for_stop_at(site) : std::nullopt;
}

}  // namespace weft::gdb
