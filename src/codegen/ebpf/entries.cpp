// The entries of maps. A number is changed where it is, so that no other CPU's addition is lost.
#include <algorithm>
#include <cerrno>

#include "codegen/ebpf/lowering.h"

namespace weft::codegen::ebpf {

const ir::MapShape& Lowering::map_of(const Instruction& it) const {
  return *std::ranges::find(program_.maps, it.index, &ir::MapShape::id);
}

MemoryOperand Lowering::entry_value(const Instruction& it) const {
  return in_entry(map_of(it).offset_of(map_of(it).keys.size()));
}

void Lowering::keep_text_address(const Instruction& it, uint32_t buffer) {
  code_.move_address(r1, in_buffer(buffer) + 8);
  keep(it, r1);
}

void Lowering::begin_entry(const Instruction& it) {
  const ir::MapShape& map = map_of(it);
  code_.store(in_entry(0), 0);
  for (size_t offset = map.size_of_words(); offset < map.offset_of(map.keys.size()); offset += 8)
    code_.store(in_entry(offset), 0);
}

// The text has r8 bytes, and the status r9.
void Lowering::end_entry_text(const Instruction& it) {
  code_.jump_if(r9, BPF_JNE, static_cast<int32_t>(trace::ValueStatus::present), target_of(it));
  const MemoryOperand length = in_entry(static_cast<size_t>(it.offset));
  code_.store(length, r8);
  code_.load(r8, length);
  limit(r8, static_cast<int32_t>(it.size));
  code_.move_address(r1, length + 8);
  code_.compute(BPF_ADD, r1, r8);
  code_.store({r1}, 0);
}

void Lowering::call_for_entry(const Instruction& it, bpf_func_id helper) {
  code_.move_map(r1, environment_.maps->at(it.index));
  code_.move_address(r2, in_entry(0));
  code_.call(helper);
}

void Lowering::insert_entry(const Instruction& it, int32_t flags) {
  code_.move_address(r3, entry_value(it));
  code_.move(r4, flags);
  call_for_entry(it, BPF_FUNC_map_update_elem);
  extend(r0, 4, true);
}

void Lowering::map_get(const Instruction& it) {
  call_for_entry(it, BPF_FUNC_map_lookup_elem);
  code_.jump_if(r0, BPF_JEQ, 0, target_of(it));
  if (map_of(it).value != ir::Datum::text) {
    code_.load(r1, {r0});
    return keep(it, r1);
  }
  code_.move_address(r1, in_buffer(it.size));
  code_.move(r2, int32_t{kTextBufferSize});
  code_.move(r3, r0);
  code_.call(BPF_FUNC_probe_read_kernel);
  keep_text_address(it, it.size);
}

void Lowering::map_set(const Instruction& it) {
  const Label is_new = code_.new_label();
  const Label done = code_.new_label();
  if (map_of(it).value != ir::Datum::text) {
    fetch(r8, it.a);
    code_.store(entry_value(it), r8);
    call_for_entry(it, BPF_FUNC_map_lookup_elem);
    code_.jump_if(r0, BPF_JEQ, 0, is_new);
    code_.atomic(BPF_XCHG, {r0}, r8);
    code_.jump(done);
  }
  code_.bind(is_new);
  insert_entry(it, BPF_ANY);
  code_.move(r8, 0);
  code_.jump_if(r0, BPF_JEQ, 0, done);
  count_for_probe(offsetof(MapCounters, lost_entries));
  code_.bind(done);
  keep(it, r8);
}

void Lowering::map_add(const Instruction& it) {
  const Label found = code_.new_label();
  const Label done = code_.new_label();
  fetch(r8, it.a);
  call_for_entry(it, BPF_FUNC_map_lookup_elem);
  code_.jump_if(r0, BPF_JNE, 0, found);
  code_.store(entry_value(it), r8);
  insert_entry(it, BPF_NOEXIST);
  code_.jump_if(r0, BPF_JEQ, 0, done);
  call_for_entry(it, BPF_FUNC_map_lookup_elem);
  code_.jump_if(r0, BPF_JNE, 0, found);
  count_for_probe(offsetof(MapCounters, lost_entries));
  code_.jump(done);
  code_.bind(found);
  code_.atomic(BPF_ADD, {r0}, r8);
  code_.bind(done);
}

// Of two CPUs that take one key, only the one whose deletion succeeds gets the value.
void Lowering::map_take(const Instruction& it) {
  const Label absent = code_.new_label();
  const Label done = code_.new_label();
  call_for_entry(it, BPF_FUNC_map_lookup_elem);
  code_.jump_if(r0, BPF_JEQ, 0, absent);
  code_.load(r8, {r0});
  call_for_entry(it, BPF_FUNC_map_delete_elem);
  extend(r0, 4, true);
  code_.jump_if(r0, BPF_JEQ, 0, done);
  code_.jump_if(r0, BPF_JEQ, -ENOENT, absent);
  count_for_probe(offsetof(MapCounters, lost_entries));
  code_.bind(absent);
  code_.move(r8, 0);
  code_.bind(done);
  keep(it, r8);
}

void Lowering::map_swap(const Instruction& it) {
  fetch(r8, it.a);
  if (it.b.kind != ir::Operand::Kind::none) {
    call_for_entry(it, BPF_FUNC_map_lookup_elem);
    code_.jump_if(r0, BPF_JEQ, 0, target_of(it));
    code_.move(r2, r0);
    fetch(r0, it.b);
    code_.move(r9, r0);
    code_.atomic(BPF_CMPXCHG, {r2}, r8);
    return code_.jump_if(r0, BPF_JNE, r9, target_of(it));
  }
  const Label done = code_.new_label();
  code_.store(entry_value(it), r8);
  insert_entry(it, BPF_NOEXIST);
  code_.jump_if(r0, BPF_JEQ, 0, done);
  code_.jump_if(r0, BPF_JEQ, -EEXIST, target_of(it));
  count_for_probe(offsetof(MapCounters, lost_entries));
  code_.bind(done);
}

}  // namespace weft::codegen::ebpf
