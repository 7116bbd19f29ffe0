#include "recording/probed_image.h"

#include <algorithm>

#include "layout/slot_layout.h"
#include "patch/unwinding.h"

namespace weft::recording {
namespace {

using patch::Arrival;
using patch::SiteKey;

// A generous guess, since a plan that does not fit is made again.
constexpr uint64_t kBytesPerSite = 768;

std::shared_ptr<const ir::Program> share(ir::Program program) {
  return std::make_shared<const ir::Program>(std::move(program));
}

uint32_t entry_slots_of(const ir::Program& on_entry) {
  uint32_t count = 0;
  for (const ir::Instruction& instruction : on_entry.instructions) {
    if (instruction.op == ir::Op::save_at_entry) count = std::max(count, instruction.index + 1);
  }
  return count;
}

// Makes the return program run only for calls that came through the function's own entry. A program that
// needs every entry slot is left as it is.
void require_entry(lang::CompiledSite& site) {
  ir::Program& on_return = site.program;
  const uint32_t slot = entry_slots_of(*site.on_entry);
  if (slot == ir::kMaxEntrySlots) return;
  site.on_entry->instructions.insert(
      site.on_entry->instructions.begin(),
      {.op = ir::Op::save_at_entry, .a = ir::Operand::constant(1), .index = slot});
  const ir::Label done = on_return.label_count++;
  on_return.instructions.insert(on_return.instructions.begin(), {.op = ir::Op::read_entry,
                                                                 .result = on_return.temp_count++,
                                                                 .a = ir::Operand::reg(Register::rsp),
                                                                 .label = done,
                                                                 .index = slot});
  on_return.instructions.push_back({.op = ir::Op::label, .label = done});
}

Result<std::vector<patch::FunctionExit>> returns_after_jumps(const LoadedImage& image, FileAddress entry) {
  std::vector<patch::FunctionExit> returns;
  std::vector<FileAddress> functions = {entry};
  for (size_t next = 0; next < functions.size(); next++) {
    for (patch::FunctionExit& found : WEFT_TRY(image.code->exits_of(functions[next], image.image.bias))) {
      const std::optional<FileAddress> target = found.exit.target;
      if (target && std::ranges::find(functions, *target) == functions.end()) functions.push_back(*target);
      if (found.exit.kind == codegen::Exit::Kind::ret) returns.push_back(std::move(found));
    }
  }
  return returns;
}

}  // namespace

ProbedImage::ProbedImage(LoadedImage loaded)
    : loaded_(std::make_shared<const LoadedImage>(std::move(loaded))),
      patcher_(loaded_->code, loaded_->image.bias) {}

trace::Site ProbedImage::describe(const symbols::CodeSite& site) const {
  return {.function = site.function,
          .module = std::string(loaded_->module().file_name()),
          .address = site.address,
          .file = site.file,
          .line = site.line,
          .inlined = site.kind == symbols::CodeSite::Kind::inlined_entry,
          .doubt = site.doubt};
}

trace::Site ProbedImage::Owner::site_at(FileAddress address) const {
  trace::Site site = *description;
  site.address = address;
  return site;
}

ProbedImage::SiteRecord& ProbedImage::change(SiteKey key) {
  changed_.insert(key);
  dropped_.erase(key);
  return sites_[key];
}

std::shared_ptr<codegen::CallFrame> ProbedImage::add_frame(Binding& binding, FileAddress entry,
                                                           const std::vector<patch::FunctionExit>* exits,
                                                           std::shared_ptr<const ir::Program> on_return) {
  auto frame = std::make_shared<codegen::CallFrame>(codegen::CallFrame{
      .id = binding.frame,
      .on_entry = share(std::move(*binding.compiled.on_entry)),
      .on_return = std::move(on_return),
      .runs_at_unwind = binding.runs_at_unwind,
      .only_follows = binding.only_follows,
      .is_closed = exits != nullptr,
      .has_fingerprint = exits != nullptr && patch::keeps_callers_registers(*loaded_->code, entry)});
  frames_.insert(frame->id);
  const auto pairing = std::make_shared<Pairing>(Pairing{{{entry, Arrival::call}}, frame});
  SiteRecord& opening = change(pairing->sites.front());
  opening.work.opens.push_back(frame);
  const auto description = std::make_shared<trace::Site>(describe(*binding.site));
  opening.owners.push_back(
      {binding.probe, !binding.runs_at_unwind || binding.only_follows, description, pairing});
  if (exits == nullptr) return frame;

  for (const patch::FunctionExit& exit : *exits) {
    SiteRecord& record = change(pairing->sites.emplace_back(SiteKey{exit.address, Arrival::any}));
    if (!record.work.exit) record.work.exit = exit.exit;
    record.work.closes.push_back(frame);
    record.owners.push_back(
        {binding.probe, !frame->on_return || frame->runs_at_unwind, description, pairing});
  }
  return frame;
}

void ProbedImage::add_probe(Binding binding) {
  // Its exits tell an open call from one that has ended, and so a coroutine's entry values from another's.
  if (binding.compiled.on_entry && binding.function_entry) {
    const auto exits = loaded_->code->exits_of(*binding.function_entry, loaded_->image.bias);
    add_frame(binding, *binding.function_entry, exits ? &*exits : nullptr, nullptr);
  }
  SiteRecord& record = change({binding.site->address, binding.arrival});
  record.work.probes.push_back(
      {share(std::move(binding.compiled.program)), binding.frame, binding.site->condition_code});
  record.owners.push_back({binding.probe, false, std::make_shared<trace::Site>(describe(*binding.site))});
  if (const std::optional<FileAddress> semaphore = binding.site->usdt_semaphore) {
    if (!semaphore_users_.contains(*semaphore)) new_semaphores_.insert(*semaphore);
    semaphore_users_[*semaphore].insert(binding.probe);
  }
}

Result<void> ProbedImage::add_return_probe(Binding binding) {
  const FileAddress entry = binding.site->address;
  const std::vector<patch::FunctionExit> exits =
      WEFT_TRY(loaded_->code->exits_of(entry, loaded_->image.bias));
  // Every call has a frame, so that those can be counted that never return.
  if (!binding.compiled.on_entry) binding.compiled.on_entry = ir::Program{.probe = binding.probe};
  if (binding.runs_at_unwind && entry_slots_of(*binding.compiled.on_entry) > layout::kUnwindRbxValue)
    return error("site.too_many_entry_values", {{"limit", layout::kUnwindRbxValue}});
  if (!binding.runs_at_unwind && loaded_->code->shares_exits(entry)) require_entry(binding.compiled);
  const auto frame = add_frame(binding, entry, &exits, share(std::move(binding.compiled.program)));
  const auto is_tail_call = [](const patch::FunctionExit& it) {
    return it.exit.kind != codegen::Exit::Kind::ret;
  };
  if (binding.runs_at_unwind || std::ranges::any_of(exits, is_tail_call)) needing_handlers_.push_back(frame);
  if (exits.empty() && !binding.runs_at_unwind)
    return error("site.never_returns", {{"function", binding.site->function}});
  return {};
}

void ProbedImage::watch_unwinding(bool watches) {
  if (watches == unwinding_sites_.has_value()) return;
  for (const FileAddress address :
       std::exchange(unwinding_sites_, std::nullopt).value_or(std::vector<FileAddress>())) {
    const auto found = sites_.find({address, Arrival::any});
    if (found == sites_.end()) continue;
    found->second.work.unwinds_to.reset();
    note_shrunk(found->first);
  }
  if (!watches) return;
  unwinding_sites_.emplace();
  for (const patch::UnwindingSite& site : patch::find_unwinding_sites(*loaded_->code)) {
    change({site.address, Arrival::any}).work.unwinds_to = site.stack_pointer;
    unwinding_sites_->push_back(site.address);
  }
}

Result<void> ProbedImage::add_built_in(uint32_t probe, const symbols::CodeSite& function,
                                       const FunctionWork& work) {
  std::vector<patch::FunctionExit> exits;
  if (work.on_exit && work.follows_jumps) {
    exits = WEFT_TRY(returns_after_jumps(*loaded_, function.address));
  } else if (work.on_exit) {
    exits = loaded_->code->falls_of(function.address);
    std::ranges::move(WEFT_TRY(loaded_->code->exits_of(function.address, loaded_->image.bias)),
                      std::back_inserter(exits));
  }
  const auto pairing = std::make_shared<Pairing>(Pairing{{{function.address, Arrival::call}}, nullptr, work});
  SiteRecord& entry = change(pairing->sites.front());
  if (!entry.work.built_in.entry) entry.work.built_in.entry = work.on_entry;
  const auto description = std::make_shared<trace::Site>(describe(function));
  entry.owners.push_back({probe, false, description, pairing});
  for (patch::FunctionExit& exit : exits) {
    SiteRecord& record = change(pairing->sites.emplace_back(SiteKey{exit.address, Arrival::any}));
    if (!record.work.exit) record.work.exit = std::move(exit.exit);
    if (!record.work.built_in.exit) record.work.built_in.exit = work.on_exit;
    record.owners.push_back({probe, true, description, pairing});
  }
  return {};
}

void ProbedImage::add_support(const SupportWork& support) {
  change({support.entry, Arrival::call}).work.built_in.support = support.work;
}

void ProbedImage::add_hook(const Hook& hook) {
  SiteRecord& record = change({hook.address, Arrival::any});
  record.work.probes.push_back({hook.program});
  record.hook = hook.kind;
}

bool ProbedImage::add_return_site(FileAddress address, std::shared_ptr<const codegen::BuiltIn> built_in) {
  const std::optional<FileAddress> call = loaded_->code->call_before(address);
  if (!call) return false;
  change({*call, Arrival::any}).work.discards_tail_calls = true;
  codegen::SiteWork& work = change({address, Arrival::any}).work;
  work.completes_tail_calls = true;
  work.built_in.return_site = std::move(built_in);
  return true;
}

bool ProbedImage::completes_tail_calls_at(FileAddress address) const {
  const auto has = [&](std::optional<FileAddress> site, bool codegen::SiteWork::*duty) {
    const auto found = site ? sites_.find({*site, Arrival::any}) : sites_.end();
    return found != sites_.end() && found->second.is_installed && found->second.work.*duty;
  };
  return has(address, &codegen::SiteWork::completes_tail_calls) &&
         has(loaded_->code->call_before(address), &codegen::SiteWork::discards_tail_calls);
}

// A site on endbr64 is served just after it.
std::optional<Hook::Kind> ProbedImage::hook_near(FileAddress address) const {
  for (const FileAddress site : {address, address - 4}) {
    const auto found = sites_.find({site, Arrival::any});
    if (found != sites_.end() && found->second.hook) return found->second.hook;
  }
  return std::nullopt;
}

bool ProbedImage::has_hook(Hook::Kind kind) const {
  return std::ranges::any_of(sites_, [&](const auto& site) { return site.second.hook == kind; });
}

std::set<uint32_t> ProbedImage::probes_near(FileAddress address) const {
  std::set<uint32_t> probes;
  for (const FileAddress site : {address, address - 4}) {
    for (const Arrival arrival : {Arrival::call, Arrival::any}) {
      const auto found = sites_.find({site, arrival});
      if (found == sites_.end()) continue;
      for (const Owner& owner : found->second.owners) probes.insert(owner.probe);
    }
  }
  return probes;
}

Result<ProbedImage::Draft> ProbedImage::draft(const CodeSpace::Room& room, const EntryOfProbe& entry_of) {
  Draft draft;
  for (const std::shared_ptr<codegen::CallFrame>& frame : needing_handlers_) {
    codegen::SubroutineCode handler = WEFT_TRY(
        codegen::compile_return_handler(*frame, room.environment, room.free.begin + draft.code.size()));
    frame->return_handler = handler.entry;
    append(draft.code, handler.bytes);
    draft.handlers.push_back(std::move(handler.subroutines));
  }
  const patch::BodyMaker make_body = [&](SiteKey site, codegen::DeadState dead, RuntimeAddress at) {
    return codegen::compile_body(sites_.at(site).work, loaded_->image.bias.to_runtime(site.address), dead,
                                 room.environment, at);
  };
  const patch::Patcher::Options options{
      .code_address = room.free.begin + draft.code.size(),
      .entry_of = [&](SiteKey site) { return entry_for(sites_.at(site), entry_of); },
      .room = room.free.size(),
      .stops_at_refusals = true};
  const std::vector<SiteKey> changed(changed_.begin(), changed_.end());
  const std::vector<SiteKey> dropped(dropped_.begin(), dropped_.end());
  draft.update = WEFT_TRY(patcher_.plan(changed, dropped, make_body, options));
  draft.update.code.insert(draft.update.code.begin(), draft.code.begin(), draft.code.end());
  draft.code = std::move(draft.update.code);
  return draft;
}

// A trap would raise the very signal whose state some hooks are there to record. The others may take one if
// the user allows it.
patch::Entry ProbedImage::entry_for(const SiteRecord& record, const EntryOfProbe& entry_of) {
  patch::Entry entry = patch::Entry::jump;
  for (const Owner& owner : record.owners) entry = std::max(entry, entry_of(owner.probe));
  if (!record.owners.empty()) return entry;
  if (!record.hook) return entry_of(0);
  const bool may_trap = record.hook == Hook::Kind::libraries || record.hook == Hook::Kind::leak_check;
  return may_trap ? std::min(entry_of(0), patch::Entry::any) : entry;
}

Result<void> ProbedImage::plan(CodeSpace& space, layout::Plan& plan, const EntryOfProbe& entry_of) {
  outcomes_.clear();
  for (uint64_t size = (changed_.size() + dropped_.size()) * kBytesPerSite;
       !changed_.empty() || !dropped_.empty();) {
    const CodeSpace::Room room = WEFT_TRY(space.find_room(size, loaded_->range, plan));
    Draft made = WEFT_TRY(draft(room, entry_of));
    if (withdraw_refused(made.update.outcomes)) continue;
    if (made.code.size() > room.free.size()) {
      size = 2 * made.code.size();
      continue;
    }
    const RuntimeRange taken = space.fill(room.free.begin, std::move(made.code), plan);
    add_to_plan(std::move(made), taken, plan);
    break;
  }
  return {};
}

void ProbedImage::add_to_plan(Draft made, RuntimeRange taken, layout::Plan& plan) {
  planned_ = {};
  for (size_t index = 0; index < made.handlers.size(); index++)
    planned_.handlers[needing_handlers_[index]->id] = made.handlers[index].code;
  if (!made.update.added.empty()) made.update.added.back().code.end = taken.end;
  for (const layout::Detour& detour : made.update.added) planned_.detours[detour.id] = detour.code;
  replaced_ = made.update.removed;

  std::ranges::move(made.handlers, std::back_inserter(plan.subroutines));
  std::ranges::move(made.update.removed, std::back_inserter(plan.removed));
  if (plan.added.empty()) {
    plan.added = std::move(made.update.added);
  } else {
    plan.added.insert(plan.added.end(), std::make_move_iterator(made.update.added.begin()),
                      std::make_move_iterator(made.update.added.end()));
  }
  for (const FileAddress semaphore : new_semaphores_)
    plan.semaphores.push_back(loaded_->image.bias.to_runtime(semaphore));
  for (const FileAddress semaphore : lowered_semaphores_)
    plan.lowered_semaphores.push_back(loaded_->image.bias.to_runtime(semaphore));
  for (const auto& [frame, code] : dropped_handlers_) plan.removed_subroutines.push_back(code);
  std::ranges::copy(dropped_frames_, std::back_inserter(plan.dropped_frames));
  outcomes_ = std::move(made.update.outcomes);
}

void ProbedImage::report(Coverage& coverage) const {
  for (const Skip& skip : skips_) coverage.skip(skip.probe, skip.site, skip.reason);
  for (const patch::SiteOutcome& outcome : outcomes_) {
    for (const Owner& owner : sites_.at(outcome.site).owners) {
      if (!owner.is_auxiliary || *outcome.method == trace::Method::trap) {
        trace::Site site = owner.site_at(outcome.site.address);
        site.method = *outcome.method;
        coverage.cover(owner.probe, site);
      }
    }
  }
}

std::vector<Error> ProbedImage::reasons_for_traps() const {
  std::vector<Error> reasons;
  for (const patch::SiteOutcome& outcome : outcomes_) {
    if (outcome.why_trap && outcome.why_trap->name != "site.traps_requested")
      reasons.push_back(*outcome.why_trap);
  }
  return reasons;
}

void ProbedImage::commit() {
  skips_.clear();
  doubts_.clear();
  if (changed_.empty() && dropped_.empty()) return;
  patcher_.commit();
  for (const patch::SiteOutcome& outcome : outcomes_) sites_.at(outcome.site).is_installed = true;
  for (const SiteKey key : std::exchange(dropped_, {})) sites_.erase(key);
  gone_ = {.handlers = std::exchange(dropped_handlers_, {})};
  for (const layout::DetourId id : replaced_) gone_.detours.insert(detours_.extract(id));
  detours_.merge(planned_.detours);
  handlers_.merge(planned_.handlers);
  shrunk_.clear();
  lowered_semaphores_.clear();
  dropped_frames_.clear();
  changed_.clear();
  needing_handlers_.clear();
  new_semaphores_.clear();
}

void ProbedImage::abandon(const Error& reason, Coverage& coverage) {
  for (const SiteKey key : std::exchange(changed_, shrunk_)) {
    const SiteRecord& record = sites_.at(key);
    if (record.is_installed) continue;
    for (const Owner& owner : record.owners)
      coverage.skip_once(owner.probe, owner.site_at(key.address), reason);
    sites_.erase(key);
  }
  for (const FileAddress semaphore : new_semaphores_) semaphore_users_.erase(semaphore);
  outcomes_.clear();
  needing_handlers_.clear();
  new_semaphores_.clear();
}

}  // namespace weft::recording
