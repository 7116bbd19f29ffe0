// Builds a record in the frame, and copies an event from there to the ring buffer.
#include <algorithm>

#include "codegen/ebpf/lowering.h"

namespace weft::codegen::ebpf {
namespace {

constexpr size_t kRecordSize = offsetof(FrameStart, record_size);

}  // namespace

void Lowering::begin_record(const Instruction& it) {
  record_ = *std::ranges::find(program_.records, it.index, &ir::RecordShape::schema);
  const size_t zeroed = it.op == ir::Op::begin_key ? record_.max_size : record_.fixed_size;
  for (size_t offset = 0; offset < zeroed; offset += 8) code_.store(in_record(offset), 0);
  code_.store(in_record(offsetof(RecordHeader, schema)), static_cast<int32_t>(it.index), 4);
  code_.store(in_frame(kRecordSize), int32_t{record_.fixed_size});
}

// Uses r0.
void Lowering::point_to_tail(Reg target) {
  code_.load(r0, in_frame(kRecordSize));
  limit(r0, int32_t{record_.max_size});
  code_.move_address(target, in_record(0));
  code_.compute(BPF_ADD, target, r0);
}

// The tail has r8 bytes, and the status r9.
void Lowering::end_tail(const Instruction& it) {
  keep(it, r9);
  code_.store(in_frame(kSpare), r8);
  code_.load(r8, in_frame(kSpare));
  limit(r8, static_cast<int32_t>(it.size));
  point_to_tail(r1);
  code_.compute(BPF_ADD, r1, r8);
  code_.store({r1}, 0);
  code_.store(field_of(it) + offsetof(TailSpan, offset), r0, 2);
  code_.store(field_of(it) + offsetof(TailSpan, size), r8, 2);
  code_.compute(BPF_ADD, r0, r8);
  code_.compute(BPF_ADD, r0, 7);
  code_.compute(BPF_AND, r0, -8);
  code_.store(in_frame(kRecordSize), r0);
}

// Without registers, the kernel unwinds from this program, and whoever reads the record drops those frames.
void Lowering::put_stack(const Instruction& it) {
  const auto room = static_cast<int32_t>(it.size - 8);
  const Label done = code_.new_label();
  point_to_tail(r2);
  code_.store({r2}, fetch_second(r1, it.a));
  code_.compute(BPF_ADD, r2, 8);
  code_.move(r1, kContext);
  code_.move(r3, room);
  const int32_t skipped_frames = environment_.context == Context::registers ? 1 : 0;
  code_.move(r4, skipped_frames);
  code_.call(BPF_FUNC_get_stack);
  code_.move(r8, 8);
  code_.move(r9, static_cast<int32_t>(trace::ValueStatus::truncated));
  code_.jump_if(r0, BPF_JSLT, 0, done);
  code_.compute(BPF_ADD, r8, r0);
  code_.jump_if(r0, BPF_JGE, room, done);
  code_.move(r9, static_cast<int32_t>(trace::ValueStatus::present));
  code_.bind(done);
  end_tail(it);
}

// Leaves the size in r2.
void Lowering::end_record() {
  code_.load(r2, in_frame(kRecordSize));
  code_.store(in_record(offsetof(RecordHeader, size)), r2, 2);
}

void Lowering::end_event() {
  const Label full = code_.new_label();
  const Label done = code_.new_label();
  const MemoryOperand record = MemoryOperand{r8} + sizeof(EventPrefix);
  code_.move_map(r1, environment_.ring);
  code_.move(r2, static_cast<int32_t>(sizeof(EventPrefix) + record_.max_size));
  code_.move(r3, 0);
  code_.call(BPF_FUNC_ringbuf_reserve);
  code_.jump_if(r0, BPF_JEQ, 0, full);
  code_.move(r8, r0);

  code_.call(BPF_FUNC_ktime_get_ns);
  code_.store(in_record(offsetof(RecordHeader, ticks)), r0);
  find_ids();
  code_.store({r8}, r0);
  end_record();
  limit(r2, int32_t{record_.max_size});
  code_.move_address(r1, record);
  code_.move_address(r3, in_record(0));
  code_.call(BPF_FUNC_probe_read_kernel);

  code_.move(r1, r8);
  code_.move(r2, int32_t{BPF_RB_NO_WAKEUP});
  code_.call(BPF_FUNC_ringbuf_submit);
  code_.jump(done);
  code_.bind(full);
  count_for_probe(offsetof(MapCounters, lost_ring_full));
  code_.bind(done);
}

}  // namespace weft::codegen::ebpf
