// The subroutines that bodies share. Each may overwrite rax, rcx, rdx and the flags, and nothing else.
#pragma once

#include <array>
#include <utility>

#include "codegen/emitter.h"

namespace weft::codegen {

enum class Routine : uint8_t {
  // Gives eax = the cursor, in a new block; or 0 if the ring is full.
  next_block,
  // Waits until the keeper takes the thread or is dead; for kRingFull alone, also until the ring has room.
  // It keeps all registers.
  wait,
  // Takes rax = an address, and the number of a WatchedLoad, which it pops. Clears ZF if the load is to be
  // skipped. It keeps rcx and rdx.
  check_watched_load,
  // Gives eax = 0 if the event must not be recorded.
  take_ticket,
  // The `snapshot` action of probe ecx, in a flight recording.
  freeze_rings,
  // Copies ecx bytes from address rax to the place edx. Gives eax = 0, and zeroes them, if it cannot.
  copy_memory,
  // Append to the record's tail the string at rax, of at most rdx bytes, cut at ecx. They give eax = its
  // status, ecx = its place and edx = its size.
  append_string,
  append_bytes,
  // The same for at most ecx bytes of the stack of address rax, with the registers in Scratch.
  append_stack,
  // Compares the string at rax, of at most rdx bytes, with the literal at rcx: a 32-bit length, the text and
  // a NUL. Gives eax = 1 or 0, or -1 if it cannot tell.
  compare_string,
  // Gives rax = the place of the row, of ecx bytes, for the key in Scratch. edx is the table's place.
  find_row,
  // These work on the entry in Scratch. They give rax = the number that its key had or 0, and edx = a
  // MapOutcome. The first also copies the value to the place eax, unless that is 0.
  find_entry,
  // ecx is a MapChange, rax the first word of the value, and rdx the number that it expects.
  change_entry,
  // These take rax = a key and edx = a frame's id, which they keep, and make ecx and the current node its
  // node. The first and the last also take HandlerCall::fingerprint, and the first `node_start`.
  open_frame,
  find_frame,
  close_frame,  // the node is free, but intact until the next one is opened
  // Gives rax = the nanoseconds since the entry of node ecx.
  elapsed_time,
  // Sets HandlerCall::exit for the key rax. Gives eax = 0 if it has asked the keeper instead.
  look_up_return_site,
  // Leaves frame edx pending with handler rax, or runs that now. ecx is added to its rank.
  leave_by_tail_call,
  // Runs the handlers that are pending for the return address rax.
  complete_tail_calls,
  // Drops what is pending for the key rax.
  discard_tail_calls,
  // Ends the open frames from the key in HandlerCall up to the stack pointer rax, and runs their handlers.
  unwind_frames,
  // Gives eax = the place of eax pages of the pool, a power of two; or 0 unless ecx more stay free.
  take_pages,
  take_zeroed_pages,
  give_pages,  // ecx of them, at the place eax
  // Gives eax = the place of ecx bytes of zeros in the Heap at the place edx, or 0. It keeps the others.
  find_room,
  // Gives eax = the place of the tally at offset eax. It keeps the others.
  find_tally,
  count,
};

enum class MapChange : uint8_t { set, add, take, set_if_absent, set_if_equal };
enum class MapOutcome : uint8_t { done, refused, no_room };  // refused: it is absent, or not as expected

template <typename Value>
using PerRoutine = std::array<Value, static_cast<size_t>(Routine::count)>;

struct Runtime {
  PerRoutine<RuntimeAddress> addresses;  // 0 for those that the environment has no use for
  std::vector<RuntimeAddress> built_in;
};

void call_routine(Emitter& code, Routine routine);

// The runtime's entry points while it is being emitted.
class RoutineLabels {
 public:
  explicit RoutineLabels(Emitter& code);

  void begin(Routine routine);
  const Label& operator[](Routine routine) const { return labels_[static_cast<size_t>(routine)]; }
  [[nodiscard]] Runtime resolve() const;

 private:
  Emitter& code_;
  PerRoutine<Label> labels_;
};

void emit_ring_routines(Emitter& code, RoutineLabels& routines);
// As layout::ring_has_room. It may overwrite rax, rcx and rdx.
void jump_if_room(Emitter& code, const Label& has_room);
// Returns the start and the end of its loop.
std::pair<Label, Label> emit_wait_routine(Emitter& code, RoutineLabels& routines);
void emit_watched_load_routine(Emitter& code, RoutineLabels& routines);
void emit_flight_routines(Emitter& code, RoutineLabels& routines);
void emit_string_routines(Emitter& code, RoutineLabels& routines);
void emit_unwinder(Emitter& code, RoutineLabels& routines);
void emit_pool_routines(Emitter& code, RoutineLabels& routines);
void emit_table_routines(Emitter& code, RoutineLabels& routines);
void emit_map_routines(Emitter& code, RoutineLabels& routines);
void emit_frame_routines(Emitter& code, RoutineLabels& routines);
void emit_unwinding_routine(Emitter& code, RoutineLabels& routines);
void emit_tail_call_routines(Emitter& code, RoutineLabels& routines);

// Sets `paused` and asks the keeper to end the recording.
void emit_stop_request(Emitter& code);

}  // namespace weft::codegen
