// The hash table that a process's threads share: see layout/shared_maps.h.
#include <bit>

#include "codegen/pool_code.h"
#include "layout/shared_header.h"

namespace weft::codegen {
namespace {

using layout::MapNode;
using layout::MapRoot;

constexpr uint64_t kEntryMultiplier = 0x9e37'79b9'7f4a'7c15;
constexpr uint32_t kEntry = WEFT_SLOT_OFFSET(scratch.entry);
constexpr uint32_t kClassMask = layout::kSmallestNode - 1;
constexpr int kSmallestNodeBits = std::countr_zero(layout::kSmallestNode);
constexpr int kBitsOfPage = std::countr_zero(kPageSize);
// A map leaves a quarter of its own size free for rings and tables, and this much for deleting keys.
constexpr uint32_t kMapShareBits = 2;
constexpr int32_t kPagesForDeleting = 8;

Mem at_sum(const Gp& base, const Gp& index, size_t offset, size_t size) {
  Mem memory = in_slot(base, offset, size);
  memory.setIndex(index);
  return memory;
}

Mem own_header(size_t offset) { return in_slot(kEntry + offset, 2); }

// rsi is the pool, rdi the bucket, r8 its word, r9 the key's size, r10 the end of the node's entries, and r11
// the entry with the key, or that end. All but r8 and r9 are places.
class MapCode {
 public:
  explicit MapCode(Emitter& code) : code_(code) {}

  void emit_find() {
    const Label absent = code_.newLabel();
    const Label done = code_.newLabel();
    const Label copy = code_.newLabel();
    code_.push_all({rbx, rsi, rdi, r8, r9, r10, r11});
    code_.mov(ebx, eax);
    find_bucket(absent);
    const Label again = code_.here();
    search(again);
    code_.cmp(r11d, r10d);
    code_.je(absent_if_unchanged(again, absent));
    code_.test(ebx, ebx);
    code_.jnz(copy);
    const Label copied = code_.here();
    code_.mov(rax, at_sum(r11, r9, 0, 8));
    jump_if_changed(again);
    code_.mov(edx, MapOutcome::done);
    code_.bind(done);
    code_.pop_all({rbx, rsi, rdi, r8, r9, r10, r11});
    code_.ret();

    code_.bind(absent);
    code_.xor_(eax, eax);
    code_.mov(edx, MapOutcome::refused);
    code_.jmp(done);

    code_.bind(copy);
    code_.movzx(r10d, in_slot(r11, offsetof(EntryHeader, size), 2));
    code_.sub(r10d, r9d);
    jump_if_changed(again);
    code_.mov(ecx, kTextBufferSize);
    code_.cmp(r10d, ecx);
    code_.cmova(r10d, ecx);
    code_.lea(ecx, x86::ptr(r11, r9));
    code_.add(r10d, ecx);
    code_.mov(edx, ebx);
    copy_words(r10);
    code_.jmp(copied);
  }

  // Besides: r12 is the old number, r13 the free lists, r14d the new node, and ebx the size of the entry at
  // r11 or 0. The change, and the numbers that it was given, are on the stack.
  void emit_change() {
    const Label no_buckets = code_.newLabel();
    const Label swap = code_.newLabel();
    const Label leave = code_.newLabel();
    const std::initializer_list<Gp> saved = {rbx, rsi, rdi, r8, r9, r10, r11, r12, r13, r14};
    code_.push_all(saved);
    code_.push_all({rax, rdx, rcx});
    const Label start = code_.here();
    find_bucket(no_buckets, true);
    const Label again = code_.here();
    search(again);
    read_match();
    jump_if_changed(again);
    decide(swap);
    take_node();
    fill_node();

    code_.bind(swap);
    code_.mov(rax, r8);
    next_link(r14d);
    code_.lock().cmpxchg(in_slot(rdi, 0, 8), rdx, rax);
    code_.cmove(r14d, r8d);
    code_.setne(bl);
    free_node();
    code_.test(bl, bl);
    code_.jnz(again);
    code_.bind(done_);
    code_.mov(edx, MapOutcome::done);
    code_.bind(leave);
    code_.mov(rax, r12);
    code_.add(rsp, 3 * sizeof(uint64_t));
    code_.pop_all(saved);
    code_.ret();

    code_.bind(no_buckets);
    code_.xor_(r12d, r12d);
    code_.cmp(change(), MapChange::take);
    code_.je(done_);
    add_bucket_page();
    code_.jmp(start);
    for (const auto& [label, outcome] :
         {std::pair(refused_, MapOutcome::refused), {no_room_, MapOutcome::no_room}}) {
      code_.bind(label);
      code_.mov(edx, outcome);
      code_.jmp(leave);
    }
  }

 private:
  static Mem change() { return x86::dword_ptr(rsp); }
  static Mem expected() { return x86::qword_ptr(rsp, 8); }
  static Mem given() { return x86::qword_ptr(rsp, 16); }
  Mem in_root(size_t offset, size_t size) {
    return code_.in_header(offsetof(layout::SharedHeader, maps) + offset, size);
  }

  // With little memory, the buckets must not take all of it.
  [[nodiscard]] int bucket_bits() const {
    const uint64_t pages = std::clamp<uint64_t>(code_.environment().geometry.pool_capacity / kPageSize / 32,
                                                1, layout::kMostBucketPages);
    return std::countr_zero(std::bit_floor(pages) * layout::kBucketsInPage);
  }

  // At `no_page`, rdx points to the word that names the page.
  void find_bucket(const Label& no_page, bool finds_lists = false) {
    code_.mov(esi, WEFT_SLOT(pool));
    code_.movzx(r9d, own_header(offsetof(EntryHeader, key_size)));
    code_.mov(eax, in_slot(kEntry + offsetof(EntryHeader, map), 4));
    code_.mov(rdx, kEntryMultiplier);
    code_.imul(rax, rdx);
    code_.mov(ecx, r9d);
    const Label hashed = code_.newLabel();
    const Label word = code_.here();
    code_.sub(ecx, 8);
    code_.jbe(hashed);
    code_.rol(rax, 29);
    code_.add(rax, in_slot(rcx, kEntry, 8));
    code_.imul(rax, rdx);
    code_.jmp(word);
    code_.bind(hashed);
    // Or keys that are evenly spaced could crowd a few buckets.
    code_.mov(rcx, rax);
    code_.shr(rcx, 32);
    code_.xor_(rax, rcx);
    code_.imul(rax, rdx);
    code_.shr(rax, 64 - bucket_bits());
    if (finds_lists) {
      code_.mov(ecx, eax);
      code_.and_(ecx, layout::kFreeListSets - 1);
      code_.shl(ecx, std::countr_zero(sizeof(MapRoot::FreeLists)));
      code_.lea(r13, in_root(offsetof(MapRoot, free), 8));
      code_.add(r13, rcx);
    }
    code_.mov(ecx, eax);
    code_.shr(ecx, std::countr_zero(layout::kBucketsInPage));
    code_.lea(rdx, in_root(offsetof(MapRoot, bucket_pages), 4));
    code_.lea(rdx, x86::ptr(rdx, rcx, 2));
    code_.mov(edi, x86::dword_ptr(rdx));
    code_.test(edi, edi);
    code_.jz(no_page);
    code_.and_(eax, layout::kBucketsInPage - 1);
    code_.add(edi, esi);
    code_.lea(edi, x86::ptr(rdi, rax, 3));
  }

  void jump_if_changed(const Label& again) {
    code_.cmp(r8, in_slot(rdi, 0, 8));
    code_.jne(again);
  }

  Label absent_if_unchanged(const Label& again, const Label& absent) {
    const Label start = code_.newLabel();
    code_.out_of_line([&] {
      code_.bind(start);
      jump_if_changed(again);
      code_.jmp(absent);
    });
    return start;
  }

  // `to` = the place of the node that `link` names.
  void place_of(const Gp& to, const Gp& link) {
    code_.mov(to.r32(), link.r32());
    code_.and_(to.r32(), ~kClassMask);
    code_.add(to.r32(), esi);
  }

  // A node that is being used again may hold anything, so no size in it is trusted.
  void search(const Label& again) {
    const Label done = code_.newLabel();
    const Label absent = code_.newLabel();
    const Label pass = code_.newLabel();
    code_.mov(r8, in_slot(rdi, 0, 8));
    code_.xor_(r10d, r10d);
    code_.xor_(r11d, r11d);
    code_.test(r8d, r8d);
    code_.jz(done);
    place_of(r11, r8);
    code_.movzx(r10d, in_slot(r11, offsetof(MapNode, used), 2));
    code_.add(r10d, r11d);
    code_.add(r11d, sizeof(MapNode));
    const Label entry = code_.here();
    code_.lea(eax, x86::ptr(r11, r9));
    code_.cmp(eax, r10d);
    code_.jae(absent);
    code_.mov(rax, in_slot(r11, 0, 8));
    code_.movzx(edx, ax);
    code_.xor_(rax, in_slot(kEntry, 8));
    code_.shr(rax, 8 * sizeof(EntryHeader::size));
    code_.jnz(pass);
    code_.mov(ecx, r9d);
    const Label word = code_.here();
    code_.sub(ecx, 8);
    code_.jbe(done);
    code_.mov(rax, in_slot(rcx, kEntry, 8));
    code_.cmp(rax, at_sum(r11, rcx, 0, 8));
    code_.je(word);
    code_.bind(pass);
    code_.add(r11d, edx);
    code_.and_(edx, -8);
    code_.jnz(entry);
    jump_if_changed(again);
    // No further entry is large enough to have the key.
    code_.bind(absent);
    code_.mov(r11d, r10d);
    code_.bind(done);
  }

  void read_match() {
    const Label done = code_.newLabel();
    code_.xor_(ebx, ebx);
    code_.xor_(r12d, r12d);
    code_.cmp(r11d, r10d);
    code_.je(done);
    code_.movzx(ebx, in_slot(r11, offsetof(EntryHeader, size), 2));
    code_.mov(r12, at_sum(r11, r9, 0, 8));
    code_.bind(done);
  }

  // Falls through with ecx = the bytes that the new node uses.
  void decide(const Label& swap) {
    const Label is_special = code_.newLabel();
    const Label others = code_.newLabel();
    code_.mov(rax, given());
    code_.cmp(change(), MapChange::set);
    code_.jne(is_special);
    const Label stores = code_.here();
    code_.mov(in_slot(r9, kEntry, 8), rax);
    code_.movzx(ecx, own_header(offsetof(EntryHeader, size)));
    code_.bind(others);
    code_.mov(eax, sizeof(MapNode));
    const Label sized = code_.newLabel();
    code_.test(r8d, r8d);
    code_.jz(sized);
    place_of(rdx, r8);
    code_.mov(eax, r10d);
    code_.sub(eax, edx);
    code_.sub(eax, ebx);
    code_.bind(sized);
    code_.add(ecx, eax);
    code_.xor_(r14d, r14d);
    code_.cmp(ecx, sizeof(MapNode));
    code_.je(swap);

    code_.out_of_line([&] {
      const Label is_conditional = code_.newLabel();
      const Label takes = code_.newLabel();
      const Label compares = code_.newLabel();
      code_.bind(is_special);
      code_.cmp(change(), MapChange::take);
      code_.je(takes);
      code_.ja(is_conditional);
      code_.add(rax, r12);
      code_.jmp(stores);
      code_.bind(takes);
      code_.xor_(ecx, ecx);
      code_.test(ebx, ebx);
      code_.jz(done_);
      code_.jmp(others);
      code_.bind(is_conditional);
      code_.cmp(change(), MapChange::set_if_equal);
      code_.je(compares);
      code_.test(ebx, ebx);
      code_.jz(stores);
      code_.jmp(refused_);
      code_.bind(compares);
      code_.test(ebx, ebx);
      code_.jz(refused_);
      code_.cmp(r12, expected());
      code_.je(stores);
      code_.jmp(refused_);
    });
  }

  // rdx = the word that follows rax, and names the node.
  void next_link(const Gp& node) {
    code_.mov(rdx, rax);
    code_.shr(rdx, 32);
    code_.inc(edx);
    code_.shl(rdx, 32);
    code_.or_(rdx, node.r64());
  }

  // Of at least ecx bytes, into r14d.
  void take_node() {
    const Label is_empty = code_.newLabel();
    code_.dec(ecx);
    code_.or_(ecx, layout::kSmallestNode - 1);
    code_.bsr(ecx, ecx);
    code_.sub(ecx, kSmallestNodeBits - 1);
    code_.cmp(ecx, layout::kNodeClasses);
    code_.jae(no_room_);
    const Mem list = x86::qword_ptr(r13, rcx, 3);
    const Label start = code_.here();
    code_.mov(rax, list);
    const Label again = code_.here();
    code_.test(eax, eax);
    code_.jz(is_empty);
    place_of(r14, rax);
    code_.mov(r14d, in_slot(r14, offsetof(MapNode, next_free), 4));
    next_link(r14d);
    code_.lock().cmpxchg(list, rdx, rax);
    code_.jne(again);
    code_.mov(r14d, eax);
    code_.out_of_line([&] {
      code_.bind(is_empty);
      add_nodes();
      code_.jmp(start);
    });
  }

  // The node r14d, if there is one. It overwrites rax, rcx, rdx and r10.
  void free_node() {
    const Label done = code_.newLabel();
    code_.test(r14d, r14d);
    code_.jz(done);
    code_.mov(ecx, r14d);
    code_.and_(ecx, std::bit_ceil(layout::kNodeClasses) - 1);
    place_of(r10, r14);
    push_nodes(r10);
    code_.bind(done);
  }

  // Of class ecx, from r14d to the one at the place `last`.
  void push_nodes(const Gp& last) {
    const Mem list = x86::qword_ptr(r13, rcx, 3);
    code_.mov(rax, list);
    const Label again = code_.here();
    code_.mov(in_slot(last, offsetof(MapNode, next_free), 4), eax);
    next_link(r14d);
    code_.lock().cmpxchg(list, rdx, rax);
    code_.jne(again);
  }

  // From ecx up to `end`, to edx. Both move on.
  void copy_words(const Gp& end) {
    const Label done = code_.newLabel();
    const Label again = code_.here();
    code_.cmp(ecx, end.r32());
    code_.jae(done);
    code_.mov(rax, in_slot(rcx, 0, 8));
    code_.mov(in_slot(rdx, 0, 8), rax);
    code_.add(ecx, 8);
    code_.add(edx, 8);
    code_.jmp(again);
    code_.bind(done);
  }

  void fill_node() {
    const Label others = code_.newLabel();
    const Label filled = code_.newLabel();
    place_of(rdx, r14);
    code_.add(edx, sizeof(MapNode));
    code_.cmp(change(), MapChange::take);
    code_.je(others);
    code_.push(r9);
    code_.movzx(r9d, own_header(offsetof(EntryHeader, size)));
    code_.mov(ecx, kEntry);
    code_.add(r9d, ecx);
    copy_words(r9);
    code_.pop(r9);
    code_.bind(others);
    code_.test(r8d, r8d);
    code_.jz(filled);
    place_of(rcx, r8);
    code_.add(ecx, sizeof(MapNode));
    copy_words(r11);
    code_.add(ecx, ebx);
    copy_words(r10);
    code_.bind(filled);
    place_of(rax, r14);
    code_.sub(edx, eax);
    code_.mov(in_slot(rax, offsetof(MapNode, used), 4), edx);
  }

  // Gives eax = the place of r14d zeroed pages that belong to no thread, or 0. Unless ecx is 0, so many must
  // stay free, and the map's share besides.
  void take_pages_for_all() {
    const Label done = code_.newLabel();
    code_.mov(eax, in_root(offsetof(MapRoot, pages), 4));
    code_.shr(eax, kMapShareBits);
    code_.add(eax, ecx);
    code_.test(ecx, ecx);
    code_.cmovnz(ecx, eax);
    code_.mov(eax, r14d);
    call_routine(code_, Routine::take_zeroed_pages);
    code_.test(eax, eax);
    code_.jz(done);
    code_.lock().add(in_root(offsetof(MapRoot, pages), 4), r14d);
    code_.mov(edx, eax);
    code_.sub(edx, esi);
    code_.shr(edx, kBitsOfPage);
    code_.lea(edx, x86::ptr(rsi, rdx, 1));
    code_.mov(ecx, r14d);
    Mem owner = in_slot(rdx, sizeof(layout::PoolHead) - sizeof(layout::PageOwner), sizeof(layout::PageOwner));
    owner.setIndex(rcx, 1);
    const Label again = code_.here();
    code_.mov(owner, layout::kNotForThreads);
    code_.dec(ecx);
    code_.jnz(again);
    code_.bind(done);
  }

  // If another thread is quicker, the page goes back.
  void add_bucket_page() {
    const Label done = code_.newLabel();
    code_.mov(r11, rdx);
    code_.mov(r14d, 1);
    code_.mov(ecx, kPagesForDeleting);
    take_pages_for_all();
    code_.test(eax, eax);
    code_.jz(no_room_);
    code_.mov(ebx, eax);
    code_.mov(edx, eax);
    code_.sub(edx, esi);
    code_.xor_(eax, eax);
    code_.lock().cmpxchg(x86::dword_ptr(r11), edx, eax);
    code_.je(done);
    code_.mov(eax, ebx);
    code_.mov(ecx, 1);
    call_routine(code_, Routine::give_pages);
    code_.bind(done);
  }

  // Divides fresh pages into nodes of class ecx, which it keeps.
  void add_nodes() {
    const Label failed = code_.newLabel();
    const Label linked = code_.newLabel();
    code_.xor_(edx, edx);
    code_.mov(eax, kPagesForDeleting);
    code_.cmp(change(), MapChange::take);
    code_.cmove(eax, edx);
    code_.push_all({r9, r10, rcx});
    code_.mov(r9d, layout::kSmallestNode);
    code_.shl(r9d, cl);
    code_.lea(r14d, x86::ptr(r9, kPageSize - 1));
    code_.shr(r14d, kBitsOfPage);
    code_.mov(ecx, eax);
    take_pages_for_all();
    code_.pop(rcx);
    code_.test(eax, eax);
    code_.jz(failed);
    code_.mov(r10d, eax);
    code_.sub(eax, esi);
    code_.add(eax, ecx);
    code_.mov(r14d, eax);
    const Label again = code_.here();
    code_.add(eax, r9d);
    code_.test(eax, (kPageSize - 1) & ~kClassMask);
    code_.jz(linked);
    code_.mov(in_slot(r10, offsetof(MapNode, next_free), 4), eax);
    code_.add(r10d, r9d);
    code_.jmp(again);
    code_.bind(failed);
    code_.pop_all({r9, r10});
    code_.jmp(no_room_);
    code_.bind(linked);
    push_nodes(r10);
    code_.pop_all({r9, r10});
  }

  Emitter& code_;
  Label done_ = code_.newLabel();
  Label refused_ = code_.newLabel();
  Label no_room_ = code_.newLabel();
};

}  // namespace

void emit_map_routines(Emitter& code, RoutineLabels& routines) {
  MapCode maps(code);
  routines.begin(Routine::find_entry);
  maps.emit_find();
  routines.begin(Routine::change_entry);
  maps.emit_change();
}

}  // namespace weft::codegen
