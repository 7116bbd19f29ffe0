#include "process/installation.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>
#include <tuple>

#include "layout/kernel_window.h"
#include "process/continuations.h"
#include "process/kernel_windows.h"
#include "process/program_view.h"
#include "process/signal_frames.h"

namespace weft::process {
namespace {

void lower_semaphore(RuntimeAddress semaphore, const Memory& memory) {
  const uint16_t count = memory.read_value<uint16_t>(semaphore).value_or(0);
  if (count > 0) std::ignore = memory.write(semaphore, bytes_of(static_cast<uint16_t>(count - 1)));
}

}  // namespace

Result<std::unique_ptr<RemoteCalls>> StoppedProcess::borrow_a_thread() const {
  if (threads.empty()) return error("target.ended");
  return RemoteCalls::borrow(*threads.front(), space, waiter);
}

Result<std::vector<layout::DetourId>> Installation::apply(layout::Plan plan, const StoppedProcess& process) {
  const Memory& memory = process.space.memory;
  for (const RuntimeRange range : plan.unloaded) forget(range);

  EditBatch batch(memory);
  undo_edits(plan.removed, batch);
  for (const layout::Detour& detour : plan.added) {
    for (const layout::Edit& edit : detour.edits) WEFT_TRY(batch.apply(edit));
  }
  WEFT_TRY(map_memory_for(plan, process));
  WEFT_TRY(write_contents(plan, memory));
  if (!undo_log_) return std::vector<layout::DetourId>();  // there is no code yet

  for (const layout::Detour& detour : plan.added) {
    for (const layout::Edit& edit : detour.edits) undo_log_->add(edit);
  }
  WEFT_TRY(undo_log_->flush(memory));
  std::vector<layout::DetourId> in_use = WEFT_TRY(edit(plan, batch, process));
  // The detours are in and must be reported so. A semaphore that cannot be written is not the program's.
  lower_semaphores(plan.lowered_semaphores, memory);
  std::ignore = raise_semaphores(plan.semaphores, memory);
  shorten_undo_log(memory);
  return in_use;
}

Result<void> Installation::write_contents(const layout::Plan& plan, const Memory& memory) {
  for (const layout::Content& content : plan.contents) WEFT_TRY(memory.write(content.address, content.bytes));
  return {};
}

void Installation::undo_edits(std::span<const layout::DetourId> detours, EditBatch& batch) const {
  for (const layout::DetourId id : detours) {
    if (const layout::Detour* detour = code_->find(id)) {
      for (const layout::Edit& edit : detour->edits) batch.undo(edit);
    }
  }
}

Result<void> Installation::take_out(layout::Plan& plan, const StoppedProcess& process) {
  EditBatch batch(process.space.memory);
  undo_edits(plan.removed, batch);
  WEFT_TRY(edit(plan, batch, process));
  return {};
}

std::set<RuntimeAddress> Installation::places_disturbed_by(const layout::Plan& plan,
                                                           const std::set<RuntimeAddress>& places) const {
  std::set<RuntimeAddress> disturbed;
  const auto add_those_in = [&](RuntimeAddress begin, RuntimeAddress end) {
    // A restart goes back to the instruction before the place.
    disturbed.insert(places.lower_bound(begin), places.lower_bound(end + kSystemCallLength));
  };
  if (places.empty()) return disturbed;
  for (const layout::DetourId id : plan.removed) {
    if (const layout::Detour* detour = code_->find(id)) add_those_in(detour->code.begin, detour->code.end);
  }
  for (const layout::Detour& detour : plan.added) {
    for (const layout::Edit& edit : detour.edits)
      add_those_in(edit.address, edit.address + edit.patched.size());
    for (const layout::Resumption& moved : detour.resumptions) {
      if (moved.overwritten) add_those_in(moved.address, moved.address + 1);
    }
  }
  return disturbed;
}

// Whenever the keeper is killed in here, each thread is where it can go on. Returns what apply() does.
Result<std::vector<layout::DetourId>> Installation::edit(layout::Plan& plan, EditBatch& batch,
                                                         const StoppedProcess& process) {
  for (Thread* thread : process.threads)
    correct_frames(*thread, process.space.memory, FrameUse::about_to_be_moved);
  Continuations continuations(process.threads, process.space.memory, shared_->mappings());
  continuations.enter_early(plan.added);
  if (const Result<void> written = batch.commit(); !written) {
    continuations.undo_early_entries();
    return written.error();
  }
  const std::unordered_set<layout::DetourId> going(plan.removed.begin(), plan.removed.end());
  continuations.leave(*code_, [&](layout::DetourId id) { return going.contains(id); });

  std::vector<layout::DetourId> in_use;
  for (const layout::DetourId id : plan.removed) {
    const layout::Detour* detour = code_->find(id);
    if (detour == nullptr) continue;
    const auto first = frame_addresses_.lower_bound(detour->code.begin);
    const auto end = frame_addresses_.lower_bound(detour->code.end);
    if (first != end) in_use.push_back(id);
    frame_addresses_.erase(first, end);
    for (const layout::Edit& edit : detour->edits) undo_log_->note_undone(edit);
    code_.edit().remove(id);
  }
  for (const RuntimeRange code : plan.removed_subroutines) code_.edit().remove_subroutines(code);
  loads_.forget_removed(*code_);
  for (layout::Detour& detour : plan.added) code_.edit().add(std::move(detour));
  for (const layout::Subroutines& subroutines : plan.subroutines) code_.edit().add(subroutines);
  continuations.enter(*code_);
  continuations.watch_frames(*code_);
  return in_use;
}

Result<void> Installation::redo(std::span<const layout::DetourId> detours, const StoppedProcess& process) {
  EditBatch batch(process.space.memory);
  for (const layout::DetourId id : detours) {
    for (const layout::Edit& edit : code_->find(id)->edits) {
      batch.undo(edit);
      WEFT_TRY(batch.apply(edit));
    }
  }
  // Moves the threads that are in the middle of those edits.
  layout::Plan no_change;
  WEFT_TRY(edit(no_change, batch, process));
  return {};
}

void Installation::forget(RuntimeRange unloaded) {
  for (const layout::DetourId id : code_->detours_editing(unloaded)) {
    const layout::Detour& detour = *code_->find(id);
    for (const layout::Edit& edit : detour.edits) undo_log_->note_undone(edit);
    frame_addresses_.erase(frame_addresses_.lower_bound(detour.code.begin),
                           frame_addresses_.lower_bound(detour.code.end));
    code_.edit().remove(id);
  }
  loads_.forget_removed(*code_);
  std::erase_if(semaphores_, [&](const layout::Edit& semaphore) {
    if (unloaded.contains(semaphore.address)) undo_log_->note_undone(semaphore);
    return unloaded.contains(semaphore.address);
  });
}

uint64_t Installation::mapped_size() const {
  return size_of_regions(regions_) + (undo_log_ ? undo_log_->range().size() : 0) +
         (kernel_window_ ? layout::kWindowSize : 0);
}

uint64_t Installation::mapped_size_with(const layout::Plan& plan) const {
  return mapped_size() + size_of_regions(plan.regions) + size_of_new_undo_log(plan).value_or(0);
}

std::optional<uint64_t> Installation::size_of_new_undo_log(const layout::Plan& plan) const {
  if (undo_log_) return undo_log_->size_needed_for(UndoLog::bytes_for(plan));
  return plan.regions.empty() ? std::nullopt : std::optional(UndoLog::size_for(UndoLog::bytes_for(plan)));
}

Result<void> Installation::map_memory_for(const layout::Plan& plan, const StoppedProcess& process) {
  const std::optional<uint64_t> log_size = size_of_new_undo_log(plan);
  if (plan.regions.empty() && !log_size && !shared_->can_have_larger_pool()) return {};
  const Memory& memory = process.space.memory;
  const auto calls = WEFT_TRY(process.borrow_a_thread());
  WEFT_TRY(shared_->fit(*calls, mapped_size_with(plan)));
  for (const RuntimeRange region : plan.regions) WEFT_TRY(map_region(region, *calls, memory));
  // Only now, or the kernel might choose a place that a region was planned for.
  WEFT_TRY(log_size ? replace_undo_log(*log_size, *calls, memory) : point_to_undo_log(plan.regions, memory));
  return shared_->fit(*calls, mapped_size());
}

Result<void> Installation::point_to_undo_log(std::span<const RuntimeRange> regions,
                                             const Memory& memory) const {
  for (const RuntimeRange region : regions) {
    const RuntimeRange log = undo_log_->range();
    const RegionHeader header{.size = region.size(), .undo_log = log.begin, .undo_log_size = log.size()};
    WEFT_TRY(memory.write(region.begin, bytes_of(header)));
  }
  return {};
}

// Whenever weft is killed, the regions point to a log that is whole.
Result<void> Installation::replace_undo_log(uint64_t size, RemoteCalls& calls, const Memory& memory) {
  UndoLog log = WEFT_TRY(UndoLog::create(calls, size));
  WEFT_TRY(log.write_anew(edits_in_place(), memory));
  const std::optional<UndoLog> old = std::exchange(undo_log_, std::move(log));
  WEFT_TRY(point_to_undo_log(regions_, memory));
  return old ? calls.unmap(old->range()) : Result<void>();
}

Result<void> Installation::map_region(RuntimeRange region, RemoteCalls& calls, const Memory& memory) {
  const RuntimeRange whole = with_header_view(region);
  const Result<uint64_t> mapped =
      calls.system_call("mmap", SYS_mmap,
                        {whole.begin.value, whole.size(), PROT_READ | PROT_EXEC,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, ~uint64_t{0}, 0});
  if (!mapped) {
    const auto* cause = std::get_if<Errno>(mapped.error().find("errno"));
    if (cause == nullptr || cause->number != EEXIST) return mapped.error();
    return error("target.address_taken", {{"address", Hex{whole.begin.value}}});
  }
  regions_.push_back(region);
  WEFT_TRY(calls.system_call("mremap", SYS_mremap,
                             {shared_->mappings().front().begin.value, 0, layout::kSharedHeaderSize,
                              MREMAP_MAYMOVE | MREMAP_FIXED, whole.begin.value}));
  return memory.write(region.begin, bytes_of(RegionHeader{.size = region.size()}));
}

Result<void> Installation::raise_semaphores(std::span<const RuntimeAddress> semaphores,
                                            const Memory& memory) {
  for (const RuntimeAddress semaphore : semaphores) {
    const std::optional<uint16_t> before = memory.read_value<uint16_t>(semaphore);
    const auto after = static_cast<uint16_t>(before.value_or(0) + 1);
    if (!before || !memory.write(semaphore, bytes_of(after))) continue;
    layout::Edit edit{semaphore};
    append(edit.original, bytes_of(*before));
    append(edit.patched, bytes_of(after));
    undo_log_->add(edit);
    semaphores_.push_back(std::move(edit));
  }
  return undo_log_->flush(memory);
}

void Installation::lower_semaphores(std::span<const RuntimeAddress> semaphores, const Memory& memory) {
  for (const RuntimeAddress semaphore : semaphores) {
    const auto raised = std::ranges::find(semaphores_, semaphore, &layout::Edit::address);
    if (raised == semaphores_.end()) continue;
    lower_semaphore(semaphore, memory);
    undo_log_->note_undone(*raised);
    semaphores_.erase(raised);
  }
}

std::vector<layout::Edit> Installation::edits_in_place() const {
  std::vector<layout::Edit> edits = semaphores_;
  for (const layout::DetourId id : code_->all_detours())
    std::ranges::copy(code_->find(id)->edits, std::back_inserter(edits));
  return edits;
}

void Installation::shorten_undo_log(const Memory& memory) {
  if (undo_log_->is_mostly_undone()) std::ignore = undo_log_->write_anew(edits_in_place(), memory);
}

Result<void> Installation::remove_from(const StoppedProcess& process) const {
  unmap_from(process, WEFT_TRY(restore_code(process)));
  return {};
}

Result<bool> Installation::restore_code(const StoppedProcess& process, bool edits_are_undone) const {
  const Memory& memory = process.space.memory;
  EditBatch batch(memory);
  if (!edits_are_undone) undo_edits(code_->all_detours(), batch);
  WEFT_TRY(batch.commit());
  for (const layout::Edit& semaphore : semaphores_) lower_semaphore(semaphore.address, memory);

  Continuations continuations(process.threads, memory, shared_->mappings());
  continuations.leave(*code_, [](layout::DetourId) { return true; });
  continuations.finish();
  return !frames_may_be_hidden_ && !continuations.any_inside(regions_);
}

// What cannot be unmapped, as under a seccomp filter that came after the attach, stays behind unused.
void Installation::unmap_from(const StoppedProcess& process, bool code_is_unused) const {
  for (const RuntimeRange region : regions_) {
    std::ignore = process.space.memory.write(region.begin, bytes_of(RegionHeader{.size = region.size()}));
  }
  const auto calls = process.borrow_a_thread();
  if (!calls) return;
  std::vector<RuntimeRange> unwanted = shared_->mappings();
  if (kernel_window_) {
    std::ignore = blank_windows(**calls, process.threads.front()->tid);
    unwanted.push_back({*kernel_window_, *kernel_window_ + layout::kWindowSize});
  }
  if (undo_log_) unwanted.push_back(undo_log_->range());
  if (code_is_unused) std::ranges::transform(regions_, std::back_inserter(unwanted), with_header_view);
  for (const RuntimeRange range : unwanted) std::ignore = (*calls)->unmap(range);
}

void Installation::show_program_address(Thread& thread, const Memory& memory, bool will_return) const {
  const RuntimeAddress pc = thread.pc();
  const std::optional<CodeMap::DetourPoint> place = code_->place_at(pc);
  if (!place) return;
  const layout::Position& position = *place->position;
  turn_into_program_registers(thread.registers(), position, memory);
  siginfo_t& info = *thread.pending_signal;
  const bool names_the_instruction = info.si_code > 0 && (info.si_signo == SIGILL || info.si_signo == SIGFPE);
  if (names_the_instruction) info.si_addr = reinterpret_cast<void*>(position.point.address.value);

  const bool is_part_way = position.saved_register || position.stack_adjustment != 0;
  const RuntimeAddress resume = is_part_way ? code_->resume_address(position.point) : pc;
  const layout::Resumption* resumption = code_->resumption_of(position.point.address);
  // The program's own copy of an instruction can come after its probes, as that of a call which stays in
  // place.
  const bool same_either_way = resumption == nullptr || resume == position.point.address;
  if (!will_return || same_either_way) return;
  thread.diversions.push_back({position.point.address, thread.registers().rsp, resume});
  thread.system_calls_watched = 0;
}

Registers Installation::program_registers(Registers registers, const Memory& memory) const {
  if (const std::optional<CodeMap::DetourPoint> place = code_->place_at(RuntimeAddress(registers.rip)))
    turn_into_program_registers(registers, *place->position, memory);
  return registers;
}

void Installation::complete_diversions(Thread& thread, const Memory& memory, bool returning) {
  correct_frames(thread, memory, returning ? FrameUse::returning : FrameUse::out_of_sight);
}

void Installation::correct_frames(Thread& thread, const Memory& memory, FrameUse use) {
  if (thread.diversions.empty()) return;
  for (SignalFrame& frame : find_signal_frames(thread.tid, thread.registers(), memory, shared_->mappings())) {
    const auto diversion = std::ranges::find_if(thread.diversions, [&](const Diversion& candidate) {
      return candidate.stack_pointer == frame.registers.rsp;
    });
    if (diversion == thread.diversions.end()) continue;
    const Diversion found = *diversion;
    thread.diversions.erase(diversion);
    // The handler may have chosen another address, such as that of the next instruction.
    const RuntimeAddress address(frame.registers.rip);
    const layout::Resumption* resumption = code_->resumption_of(address);
    if (address != found.shown && (resumption == nullptr || !resumption->overwritten)) continue;
    frame.registers.rip = (address == found.shown ? found.resume : resumption->before_probes).value;
    std::ignore = write_signal_frame(memory, frame);
    frames_may_be_hidden_ |=
        use == FrameUse::out_of_sight || (use != FrameUse::returning && address != found.resume);
    if (use == FrameUse::out_of_sight) frame_addresses_.emplace(frame.registers.rip);
  }
  for (const Diversion& lost : std::exchange(thread.diversions, {})) {
    if (code_->place_at(lost.shown)) frame_addresses_.insert(lost.shown);
  }
}

}  // namespace weft::process
