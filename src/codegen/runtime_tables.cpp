// The hash table of a thread's keyed aggregations: an index of chains through an arena.
#include "codegen/pool_code.h"

namespace weft::codegen {
namespace {

using layout::KeyedUse;
using layout::KeyLink;

constexpr uint64_t kHashMultiplier = 0x9e37'79b9'7f4a'7c15;
// The words that tell keys apart start after the ticks. The first holds the schema and the size.
constexpr uint32_t kFirstWord = offsetof(RecordHeader, schema);
static_assert(sizeof(KeyLink) == kFirstWord);

// rsi is the key's size, edi its hash, rax an entry, and r8 an offset in the key.
class RowFinder {
 public:
  RowFinder(Emitter& code, const Label& count_entry) : code_(code), count_entry_(count_entry) {}

  void emit() {
    code_.push_all({rsi, rdi, r8, r9, r10});
    code_.movzx(esi, in_slot(WEFT_SLOT_OFFSET(scratch.key) + offsetof(RecordHeader, size), 2));
    hash();
    search();
    code_.bind(found_);
    code_.add(eax, esi);
    code_.bind(done_);
    code_.pop_all({rsi, rdi, r8, r9, r10});
    code_.ret();

    code_.bind(absent_);
    allocate();
    insert();
    code_.bind(dropped_);
    code_.inc(in_slot(rdx, offsetof(KeyedUse, dropped), 8));
    code_.mov(eax, WEFT_SLOT_OFFSET(scratch.discarded_row));
    code_.jmp(done_);
  }

 private:
  static Mem key_word() { return in_slot(r8, WEFT_SLOT_OFFSET(scratch.key), 8); }
  static Mem entry_word() {
    Mem memory = in_slot(rax, 0, 8);
    memory.setIndex(r8);
    return memory;
  }
  Mem bucket(const Gp& spare) {
    code_.mov(spare, edi);
    return bucket_for(code_, WEFT_SLOT_OFFSET(key_index), spare);
  }

  template <typename Emit>
  void for_each_word(Emit emit_step) {
    code_.mov(r8d, kFirstWord);
    const Label again = code_.here();
    emit_step();
    code_.add(r8d, 8);
    code_.cmp(r8d, esi);
    code_.jb(again);
  }

  // The words' products do not wait for each other, which matters for a stack. The last word is multiplied
  // only once, so that consecutive numbers never collide.
  void hash() {
    code_.xor_(edi, edi);
    code_.xor_(eax, eax);
    code_.mov(r9, kHashMultiplier);
    for_each_word([&] {
      code_.imul(rax, r9);
      code_.add(rdi, rax);
      code_.rol(rdi, 23);
      code_.mov(rax, key_word());
    });
    code_.add(rdi, rax);
    code_.imul(rdi, r9);
    code_.shr(rdi, 64 - layout::kKeyIndexBits - 2);
  }

  void search() {
    const Label mismatch = code_.newLabel();
    code_.mov(eax, bucket(eax));
    code_.mov(r10d, layout::kMaxKeyChain);
    const Label candidate = code_.here();
    code_.test(eax, eax);
    code_.jz(absent_);
    for_each_word([&] {
      code_.mov(r9, key_word());
      code_.cmp(r9, entry_word());
      code_.jne(mismatch);
    });
    code_.out_of_line([&] {
      code_.bind(mismatch);
      code_.mov(eax, in_slot(rax, offsetof(KeyLink, next), 4));
      code_.dec(r10d);
      code_.jnz(candidate);
      code_.jmp(dropped_);
    });
  }

  // rax = a new entry, and ecx = its size.
  void allocate() {
    const Label granted = code_.newLabel();
    const Mem own_bytes = in_slot(rdx, offsetof(KeyedUse, arena_bytes), 8);
    code_.add(ecx, esi);
    code_.mov(r10d, WEFT_SLOT(key_arena_used));
    code_.add(r10, rcx);
    code_.cmp(r10, layout::kKeyArenaCommon);
    code_.jbe(granted);
    code_.cmp(r10, layout::kKeyArenaSize);
    code_.ja(dropped_);
    code_.cmp(own_bytes, layout::kAssuredKeyBytes);
    code_.jae(dropped_);
    code_.bind(granted);
    begin_entry(code_, WEFT_SLOT_OFFSET(key_arena), dropped_);
    code_.add(own_bytes, rcx);
    code_.mov(WEFT_SLOT(key_arena_used), r10d);
  }

  void insert() {
    for_each_word([&] {
      code_.mov(r9, key_word());
      code_.mov(entry_word(), r9);
    });
    const Mem first = bucket(r10d);
    code_.mov(r9d, first);
    code_.mov(WEFT_AT(rax, KeyLink, next), r9d);
    code_.mov(WEFT_AT(rax, KeyLink, hash), edi);
    code_.mov(first, eax);
    end_entry(code_, WEFT_SLOT_OFFSET(key_arena), ecx, r9);
    code_.call(count_entry_);
    code_.jmp(found_);
  }

  Emitter& code_;
  Label count_entry_;
  Label found_ = code_.newLabel();
  Label absent_ = code_.newLabel();
  Label dropped_ = code_.newLabel();
  Label done_ = code_.newLabel();
};

}  // namespace

void emit_table_routines(Emitter& code, RoutineLabels& routines) {
  const Label count_entry =
      emit_index_growth(code, {WEFT_SLOT_OFFSET(key_index), layout::kKeyIndexBits, offsetof(KeyLink, next),
                               [&] { code.mov(eax, WEFT_AT(rcx, KeyLink, hash)); }});
  routines.begin(Routine::find_row);
  RowFinder(code, count_entry).emit();
}

}  // namespace weft::codegen
