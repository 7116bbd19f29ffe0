// Keeps the names of addresses, and what the probes know of them, right as a process loads and unloads
// libraries.
#include <algorithm>

#include "layout/return_sites.h"
#include "layout/slot_layout.h"
#include "recording/traced_process.h"
#include "symbols/function_code.h"

namespace weft::recording {

void TracedProcess::forget_image(const ProbedImage& image) {
  const LoadedImage& old = image.loaded();
  note_stale_probes(old);
  unloaded_.add(image);
  std::erase(unbound_, &old);
  std::erase(without_unwind_table_, &old);
  if (header_.bytes().empty()) return;
  unwind_tables_.withdraw(old.range, header(), unloaded_);
  const auto first = return_sites_.lower_bound(old.range.begin);
  const auto end = return_sites_.lower_bound(old.range.end);
  std::for_each(first, end, [&](RuntimeAddress site) { layout::forget_return_site(header(), site); });
  return_sites_.erase(first, end);
}

// A library has taken another's addresses, and has not run yet. What the threads have added up under those
// addresses must be put aside before it does.
Result<void> TracedProcess::enter_space(trace::AddressSpaceId space) {
  const auto has_keys = [](const lang::Probe& probe) {
    return probe.needs.keyed_tables && !probe.location.is_in_kernel();
  };
  Result<void> outcome =
      std::ranges::any_of(context_.probes.all(), has_keys) ? take_tables() : Result<void>();
  if (outcome) outcome = tell_instrument_of_space(space);
  spaces_->change(space, shared_file_ ? std::atomic_ref(header().tables_taken).load() : 0);
  return outcome;
}

Result<void> TracedProcess::tell_instrument_of_space(trace::AddressSpaceId space) {
  Instrument* instrument = context_.options.instrument.get();
  if (instrument == nullptr || !instrument->keeps_addresses() || !shared_file_) return {};
  const trace::AddressSpaceId old_space = spaces_->latest();
  const auto is_replaced = [&](RuntimeAddress address) {
    const LoadedImage* before = context_.symbolizer.space(old_space).image_at(address);
    const LoadedImage* after = context_.symbolizer.space(space).image_at(address);
    if (before == nullptr || after == nullptr) return before != after;
    return before->range != after->range || before->code != after->code;
  };
  const layout::SlotGeometry& geometry = context_.geometry;
  const Mapping pool = WEFT_TRY(layout::map_pool(shared_file_->get(), geometry));
  const uint64_t slots =
      std::min(std::atomic_ref(header().slots).load(), geometry.slot_room / geometry.slot_size());
  for (uint32_t number = 0; number < slots; number++) {
    const Mapping head = WEFT_TRY(layout::map_slot(shared_file_->get(), geometry, number));
    const auto thread = head.as<layout::ThreadState>();
    if (thread.tid == 0 || thread.muted != 0) continue;
    const layout::Slot slot(head.bytes(), layout::Pool(pool.bytes()), geometry, number);
    instrument->retire_addresses(ThreadArea::of(slot, geometry, pid_, thread.tid, old_space), is_replaced);
  }
  return {};
}

void TracedProcess::note_stale_probes(const LoadedImage& changed) {
  const auto is_in_image = [&](const std::string& function) {
    return symbols::code_of_function({&changed.image, 1}, function).has_value();
  };
  for (uint32_t id = 1; has_probes_ && id <= context_.probes.size(); id++) {
    if (context_.probes.is_active(id) && std::ranges::any_of(context_.probes[id].needs.callers, is_in_image))
      stale_probes_.insert(id);
  }
}

// In the images that have their probes already.
void TracedProcess::compile_stale_probes(std::span<const LoadedImage* const> fresh) {
  for (const uint32_t id : std::exchange(stale_probes_, {})) {
    std::vector<const LoadedImage*> bound;
    for (const ProbedImage& image : *images_) {
      if (std::ranges::find(fresh, &image.loaded()) == fresh.end()) bound.push_back(&image.loaded());
    }
    abandon_probe(id);
    const Result<void> added = placer_.bind_added(id, bound, {false, true});
    if (!added) context_.omissions.add_unbound(id, added.error());
  }
}

}  // namespace weft::recording
