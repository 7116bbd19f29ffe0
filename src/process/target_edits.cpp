// Edits that the program has undone: see edit_watch.h.
#include <tuple>

#include "process/proc_files.h"
#include "process/target.h"

namespace weft::process {

// A debugger's breakpoints lie over the edits. Without the front end, nobody tells of unloaded libraries.
bool Target::watches_edits() const {
  return has_signal_record_ && !has_ended_ && !debugger_ && installation_->shared().header().unattended == 0;
}

void Target::report(const LostEdits& lost) {
  ProbesLost news{.target = id_, .longest_ns = edit_watch_.ns_since_check()};
  for (const std::vector<layout::DetourId>* detours : {&lost.undone, &lost.overwritten}) {
    for (const layout::DetourId id : *detours) {
      for (const layout::Resumption& moved : installation_->code().find(id)->resumptions)
        news.sites.push_back(moved.address);
    }
  }
  if (!news.sites.empty()) ask_front_end(news);
}

void Target::report_lost_edits(pid_t task) {
  if (!watches_edits()) return;
  const CodeMap& code = installation_->code();
  if (!code.all_edits().are_all_in(space_.memory))
    report(find_lost_edits(code, code.all_detours(), space_.memory, task));
  edit_watch_.note_check(code.all_edits().pages());
}

std::optional<uint64_t> Target::review_edits() {
  if (!watches_edits() || ending_ || threads_.empty()) return std::nullopt;
  if (edit_watch_.ns_until_check() != 0) return edit_watch_.ns_until_check();
  const CodeMap& code = installation_->code();
  const LostEdits lost =
      find_lost_edits(code, edit_watch_.next_part(code), space_.memory, threads_.begin()->first);
  report({.overwritten = lost.overwritten});
  if (!lost.undone.empty()) {
    layout::Plan again;
    for (const layout::DetourId id : lost.undone) again.added.push_back(*installation_->code().find(id));
    const auto find_disturbed = [&](const auto& places) {
      return installation_->places_disturbed_by(again, places);
    };
    if (stop_awake(find_disturbed)) std::ignore = installation_->redo(lost.undone, stopped_process());
    // The threads ran on until they had stopped.
    report({.undone = lost.undone});
    resume_all();
  }
  edit_watch_.note_part(lost.pages_read);
  return edit_watch_.ns_until_check();
}

}  // namespace weft::process
