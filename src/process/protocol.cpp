#include "process/protocol.h"

#include <cereal/archives/binary.hpp>
#include <cereal/types/optional.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/variant.hpp>
#include <cereal/types/vector.hpp>

#include <sstream>

// Both ends are the same build of weft, so the encoding needs no version and no checks.
namespace cereal {

using namespace weft;
using namespace weft::layout;
using namespace weft::process;

template <typename Space>
void serialize(auto& archive, Address<Space>& it) {
  archive(it.value);
}
void serialize(auto& archive, RuntimeRange& it) { archive(it.begin, it.end); }

void serialize(auto& archive, Errno& it) { archive(it.number); }
void serialize(auto& archive, Hex& it) { archive(it.value); }
void serialize(auto& archive, Excerpt& it) { archive(it.text, it.offset, it.length); }
void serialize(auto& archive, ErrorField& it) { archive(it.name, it.value); }
void serialize(auto& archive, Error& it) { archive(it.name, it.fields); }

void serialize(auto& archive, SlotGeometry& it) {
  archive(it.ring_size, it.common_area_size, it.keyed_tables, it.call_frames, it.overwrites,
          it.instrument_size, it.rings_are_assured, it.totals_in_slot, it.stub_room, it.slot_room,
          it.pool_capacity);
}
void serialize(auto& archive, TableBytes& it) { archive(it.totals, it.arena); }
void serialize(auto& archive, Fixup& it) { archive(it.load, it.resume); }
void serialize(auto& archive, LoadSwitch& it) { archive(it.opcode, it.number, it.end); }
void serialize(auto& archive, Body& it) {
  archive(it.code, it.entry, it.prologue, it.check, it.epilogue, it.fixups, it.switches);
}
void serialize(auto& archive, Subroutines& it) { archive(it.code, it.fixups, it.switches, it.wait); }
void serialize(auto& archive, ProgramPoint& it) { archive(it.address, it.probes_ran, it.call_probes_ran); }
void serialize(auto& archive, Position& it) {
  archive(it.code, it.point, it.stack_adjustment, it.saved_register);
}
void serialize(auto& archive, Resumption& it) {
  archive(it.address, it.before_probes, it.after_probes, it.overwritten, it.after_call_probes);
}
void serialize(auto& archive, Edit& it) { archive(it.address, it.original, it.patched); }
void serialize(auto& archive, Trap& it) { archive(it.address, it.target); }
void serialize(auto& archive, Detour& it) {
  archive(it.id, it.edits, it.traps, it.bodies, it.positions, it.resumptions, it.code);
}
void serialize(auto& archive, Content& it) { archive(it.address, it.bytes); }
void serialize(auto& archive, Plan& it) {
  archive(it.regions, it.contents, it.subroutines, it.removed, it.added, it.semaphores, it.unloaded,
          it.later_log_bytes);
  archive(it.lowered_semaphores, it.removed_subroutines, it.dropped_frames);
}

void serialize(auto& archive, Seize& it) { archive(it.pid, it.follow, it.awaits_exec, it.reports_deaths); }
void serialize(auto& archive, Share& it) {
  archive(it.target, it.geometry, it.touch_rings, it.wait_when_full, it.memory_limit, it.buffer_size,
          it.code_size, it.needs_pool, it.inherited_common_from);
}
void serialize(auto& archive, WarmPool& it) { archive(it.target); }
void serialize(auto& archive, Apply& it) {
  archive(it.target, it.plan, it.takes_tables, it.only_writes, it.more_follows, it.needs_pool);
}
void serialize(auto& archive, CallFunctions& it) { archive(it.target, it.functions); }
void serialize(auto& archive, ShowKernelView& it) { archive(it.target, it.descriptor, it.windows); }
void serialize(auto& archive, Resume& it) { archive(it.target, it.tid); }
void serialize(auto& archive, FollowExec& it) { archive(it.target); }
void serialize(auto& archive, AllowInheritance& it) { archive(it.is_allowed); }
void serialize(auto& archive, Detach& it) { archive(it.target); }
void serialize(auto& archive, ReleaseSlot& it) { archive(it.target, it.slot); }
void serialize(auto& archive, Forget& it) { archive(it.target); }

template <typename Empty>
  requires std::is_empty_v<Empty> && std::is_constructible_v<debug::Request, Empty>
void serialize(auto& /*archive*/, Empty& /*it*/) {}
void serialize(auto& archive, debug::ThreadAction& it) { archive(it.tid, it.step, it.signal); }
void serialize(auto& archive, debug::Run& it) { archive(it.actions); }
void serialize(auto& archive, debug::SetSignalPolicy& it) { archive(it.unreported, it.discarded); }
void serialize(auto& archive, debug::ReadRegisters& it) { archive(it.tid); }
void serialize(auto& archive, debug::WriteRegisters& it) { archive(it.tid, it.bytes); }
void serialize(auto& archive, debug::ReadSignalInfo& it) { archive(it.tid); }
void serialize(auto& archive, debug::ReadMemory& it) { archive(it.address, it.size); }
void serialize(auto& archive, debug::WriteMemory& it) { archive(it.address, it.bytes); }
void serialize(auto& archive, debug::SetBreakpoint& it) { archive(it.address, it.inserted); }
void serialize(auto& archive, Debug& it) { archive(it.target, it.request); }

void serialize(auto& archive, Reply& it) { archive(it.failure, it.values); }
void serialize(auto& archive, Inheritance& it) { archive(it.shared_descriptor, it.ticks, it.waits); }
void serialize(auto& archive, NewTarget& it) {
  archive(it.target, it.pid, it.parent, it.forked, it.inheritance);
}
void serialize(auto& archive, ThreadStarted& it) {
  archive(it.target, it.pid, it.tid, it.slot, it.address, it.muted, it.stands_in);
}
void serialize(auto& archive, ThreadEnded& it) { archive(it.target, it.slot, it.ticks, it.name); }
void serialize(auto& archive, Held& it) {
  archive(it.target, it.tid, it.libraries_changed, it.wanted_return_site, it.asking_slot);
}
void serialize(auto& archive, TargetEnded& it) {
  archive(it.target, it.cause, it.stop_site, it.ticks, it.status);
}
void serialize(auto& archive, Died& it) {
  archive(it.target, it.pid, it.tid, it.ticks, it.signal, it.fault_address, it.sender, it.registers,
          it.stack_begin, it.stack);
}
void serialize(auto& archive, MemoryAdded& it) { archive(it.bytes); }
void serialize(auto& archive, TablesTaken& it) { archive(it.target, it.threads); }
void serialize(auto& archive, Halted& it) { archive(it.target, it.tid, it.cause, it.signal); }
void serialize(auto& archive, Notice& it) { archive(it.notice); }
void serialize(auto& archive, ChildLeftOut& it) { archive(it.pid); }
void serialize(auto& archive, ProcessLeftOut& it) { archive(it.pid, it.cause); }
void serialize(auto& archive, ProbesLost& it) { archive(it.target, it.sites, it.longest_ns); }

}  // namespace cereal

namespace weft::process {
namespace {

Bytes encode_message(const auto& message) {
  std::ostringstream stream;
  cereal::BinaryOutputArchive{stream}(message);
  const ByteView bytes = as_bytes(stream.view());
  return {bytes.begin(), bytes.end()};
}

void decode_message(ByteView bytes, auto& message) {
  std::istringstream stream{std::string(as_text(bytes))};
  cereal::BinaryInputArchive{stream}(message);
}

}  // namespace

Bytes encode(const Request& request) { return encode_message(request); }
Bytes encode(const Report& report) { return encode_message(report); }
void decode(ByteView bytes, Request& request) { decode_message(bytes, request); }
void decode(ByteView bytes, Report& report) { decode_message(bytes, report); }

}  // namespace weft::process
