// A forked child that has kept its parent's probes.
#include "recording/traced_process.h"

namespace weft::recording {

// Parent and child use one address space for names until one of them loads a library in another's place.
TracedProcess::TracedProcess(const TracedProcess& parent, const process::NewTarget& child)
    : context_(parent.context_),
      id_(child.target),
      pid_(child.pid),
      origin_(Origin::forked),
      role_(Role::program),
      images_(parent.images_),
      unbound_(parent.unbound_),
      without_unwind_table_(parent.without_unwind_table_),
      unloaded_(parent.unloaded_),
      unwind_tables_(parent.unwind_tables_),
      return_sites_(parent.return_sites_),
      spaces_(std::make_shared<SpaceLog>(parent.spaces_->latest())),
      placer_(parent.placer_, child.target, child.pid, images_, spaces_),
      code_space_(child.pid, parent.code_space_),
      stale_probes_(parent.stale_probes_),
      has_loader_hook_(parent.has_loader_hook_),
      has_unwind_tables_(parent.has_unwind_tables_),
      has_own_list_(false) {}

Result<void> TracedProcess::take_over(const process::Inheritance& inheritance) {
  start_ticks_ = inheritance.ticks;
  WEFT_TRY(open_shared_memory(inheritance.shared_descriptor));
  has_probes_ = true;
  const Result<void> shown = context_.options.shows_kernel_facts ? show_kernel_facts() : Result<void>();
  if (!shown && shown.error().name != "target.ended") context_.omissions.add_notice(shown.error());
  return {};
}

}  // namespace weft::recording
