#include "codegen/runtime.h"

#include "codegen/built_in.h"
#include "layout/shared_header.h"

namespace weft::codegen {

void call_routine(Emitter& code, Routine routine) {
  if (!code.own_routines().empty()) return void(code.call(code.own_routines()[static_cast<size_t>(routine)]));
  const auto& runtime = code.environment().runtime;
  const RuntimeAddress address =
      runtime ? runtime->addresses[static_cast<size_t>(routine)] : RuntimeAddress();
  if (address.value == 0) return code.fail(error("codegen.not_provided", {{"needs", "SlotGeometry"}}));
  code.call_address(address);
}

void call_built_in_routine(Emitter& code, size_t index) {
  const auto& runtime = code.environment().runtime;
  if (!runtime || index >= runtime->built_in.size())
    return code.fail(error("codegen.not_provided", {{"needs", "BuiltInRoutines"}}));
  code.call_address(runtime->built_in[index]);
}

RoutineLabels::RoutineLabels(Emitter& code) : code_(code) {
  for (Label& label : labels_) label = code.newLabel();
  code.set_own_routines(labels_);
}

void RoutineLabels::begin(Routine routine) { code_.bind((*this)[routine]); }

Runtime RoutineLabels::resolve() const {
  Runtime runtime;
  for (size_t index = 0; index < labels_.size(); index++) {
    if (code_.code()->isLabelBound(labels_[index]))
      runtime.addresses[index] = code_.address_of(labels_[index]);
  }
  return runtime;
}

void emit_stop_request(Emitter& code) {
  code.mov(code.in_header(offsetof(layout::SharedHeader, paused), 1), layout::kNotRecording);
  code.or_(WEFT_SLOT(thread.attention), layout::kStopWanted);
}

Result<SubroutineCode> compile_runtime(const Environment& environment, RuntimeAddress at) {
  Emitter& code = Emitter::start(environment, at);
  RoutineLabels routines(code);
  const auto [wait_begin, wait_end] = emit_wait_routine(code, routines);
  emit_watched_load_routine(code, routines);
  emit_string_routines(code, routines);
  emit_unwinder(code, routines);
  emit_pool_routines(code, routines);
  if (environment.geometry.ring_size != 0) emit_ring_routines(code, routines);
  if (environment.geometry.keyed_tables) {
    emit_table_routines(code, routines);
    emit_map_routines(code, routines);
  }
  if (environment.geometry.call_frames) {
    emit_frame_routines(code, routines);
    emit_tail_call_routines(code, routines);
    emit_unwinding_routine(code, routines);
  }
  std::vector<Label> built_in;
  if (environment.built_in_routines) built_in = environment.built_in_routines->emit(code, routines);

  SubroutineCode result{.bytes = WEFT_TRY(code.finish()), .entry = at};
  result.subroutines = {.code = {at, at + result.bytes.size()},
                        .fixups = code.fixups(),
                        .wait = {code.address_of(wait_begin), code.address_of(wait_end)}};
  Runtime runtime = routines.resolve();
  for (const Label& entry : built_in) runtime.built_in.push_back(code.address_of(entry));
  result.runtime = std::make_shared<const Runtime>(std::move(runtime));
  return result;
}

}  // namespace weft::codegen
