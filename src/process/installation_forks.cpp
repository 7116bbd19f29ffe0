// What a forked child does with its copy of weft's code. Either way, it makes its calls from a CallList.
#include <sys/syscall.h>

#include <tuple>

#include "layout/kernel_window.h"
#include "process/installation.h"
#include "process/kernel_windows.h"

namespace weft::process {

Result<void> Installation::remove_from_child(const StoppedProcess& child) const {
  const bool code_is_unused = WEFT_TRY(restore_code(child, code_->all_edits().undo_in(child.space.memory)));
  if (!code_is_unused || !undo_log_ || kernel_window_) {
    unmap_from(child, code_is_unused);
    return {};
  }
  std::vector<CallList::Call> unmappings;
  const auto unmap = [&](RuntimeRange range) {
    unmappings.push_back({SYS_munmap, {range.begin.value, range.size()}});
  };
  for (const RuntimeRange mapping : shared_->mappings()) unmap(mapping);
  unmap(undo_log_->range());
  for (const RuntimeRange region : std::span(regions_).subspan(1)) unmap(with_header_view(region));

  const auto unmap_quickly = [&] {
    const auto calls =
        CallList::borrow(*child.threads.front(), child.space.memory, child.waiter, regions_.front().begin);
    return calls && (*calls)->run("munmap", unmappings) &&
           (*calls)->unmap_own_region(with_header_view(regions_.front()));
  };
  if (!unmap_quickly()) unmap_from(child, true);
  return {};
}

Result<Installation> Installation::pass_on_to(const StoppedProcess& child, uint64_t common_from) const {
  Thread& thread = *child.threads.front();
  // These show the parent's facts.
  if (kernel_window_) {
    const auto calls = WEFT_TRY(child.borrow_a_thread());
    WEFT_TRY(blank_windows(*calls, thread.tid));
    WEFT_TRY(calls->unmap({*kernel_window_, *kernel_window_ + layout::kWindowSize}));
  }
  std::vector<RuntimeAddress> header_views;
  header_views.reserve(regions_.size());
  for (const RuntimeRange region : regions_) header_views.push_back(with_header_view(region).begin);
  const auto calls =
      WEFT_TRY(CallList::borrow(thread, child.space.memory, child.waiter, regions_.front().begin));

  Installation heir(WEFT_TRY(shared_->replace_in_child(*calls, thread.tid, header_views, common_from)));
  heir.code_ = code_;
  heir.loads_.inherit(loads_, heir.shared().header());
  heir.undo_log_ = undo_log_;
  heir.regions_ = regions_;
  heir.semaphores_ = semaphores_;
  heir.frame_addresses_ = frame_addresses_;
  heir.frames_may_be_hidden_ = frames_may_be_hidden_;
  return heir;
}

}  // namespace weft::process
