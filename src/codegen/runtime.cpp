#include "codegen/runtime.h"

#include "layout/shared_header.h"

namespace weft::codegen {

void call_routine(Emitter& code, Routine routine) {
  const auto& runtime = code.environment().runtime;
  const RuntimeAddress address =
      runtime ? runtime->addresses[static_cast<size_t>(routine)] : RuntimeAddress();
  if (address.value == 0) return code.fail(error("codegen.not_provided", {{"needs", "SlotGeometry"}}));
  code.call_address(address);
}

RoutineLabels::RoutineLabels(Emitter& code) : code_(code) {
  for (Label& label : labels_) label = code.newLabel();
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
  code.mov(code.in_header(offsetof(layout::SharedHeader, paused), 1), 1);
  code.or_(WEFT_SLOT(thread.attention), layout::kStopWanted);
}

Result<SubroutineCode> compile_runtime(const Environment& environment, RuntimeAddress at) {
  Emitter& code = Emitter::start(environment, at);
  RoutineLabels routines(code);
  emit_string_routines(code, routines);
  emit_unwinder(code, routines);
  if (environment.geometry.ring_size != 0) emit_ring_routines(code, routines);
  if (environment.geometry.keyed_tables) emit_table_routines(code, routines);
  if (environment.geometry.call_frames) {
    emit_frame_routines(code, routines);
    emit_tail_call_routines(code, routines);
  }

  SubroutineCode result{.bytes = WEFT_TRY(code.finish()), .entry = at};
  result.subroutines = {{at, at + result.bytes.size()}, code.fixups()};
  result.runtime = std::make_shared<const Runtime>(routines.resolve());
  return result;
}

}  // namespace weft::codegen
