// Opens, finds and closes call frames.
#include "codegen/frame_nodes.h"
#include "codegen/runtime.h"
#include "layout/shared_header.h"

namespace weft::codegen {
namespace {

constexpr uint32_t kNodeHeap = WEFT_SLOT_OFFSET(frames.nodes);
constexpr uint32_t kEvictionAttempts = 2 * layout::kMaxTailChain;

// Points rsi to the FrameOwner for the key rax. Overwrites rdi.
void find_owner(Emitter& code) {
  static_assert(sizeof(layout::FrameOwner) == 1 << 4);
  code.imul(esi, eax, static_cast<int32_t>(0x9e3779b1));
  code.shr(esi, 32 - layout::kFrameOwnerBits);
  code.shl(esi, 4);
  code.lea(rdi, code.in_header(offsetof(layout::SharedHeader, frame_owners), 8));
  code.add(rsi, rdi);
}

// Most programs never have an owner, and then the table's page stays out of their caches.
Mem has_owners(Emitter& code) { return code.in_header(offsetof(layout::SharedHeader, has_frame_owners), 1); }
Mem owner_key() { return x86::qword_ptr(rsi, offsetof(layout::FrameOwner, key)); }
Mem owner_slot() { return x86::qword_ptr(rsi, offsetof(layout::FrameOwner, slot)); }

void become_owner(Emitter& code) {
  code.mov(rdi, WEFT_SLOT(thread.self));
  code.mov(owner_slot(), rdi);
}

// rax is the key, edx the frame's id, rdi the return address, and rsi the key's bucket.
class FrameOpener {
 public:
  FrameOpener(Emitter& code, const Label& count_node) : code_(code), count_node_(count_node) {}

  void emit() {
    const Label crowded = code_.newLabel();
    const Label exhausted = code_.newLabel();
    const Label contested = code_.newLabel();
    code_.push_all({rsi, rdi});
    code_.cmp(has_owners(code_), 0);
    code_.jne(contested);
    const Label owned = code_.here();
    read_return_address();
    find_bucket(code_, rsi, rax);
    code_.cmp(in_slot(rsi, 0, 4), 0);
    code_.jne(crowded);
    code_.bind(allocate_);
    code_.mov(ecx, WEFT_SLOT(frames.free));
    code_.test(ecx, ecx);
    code_.jz(exhausted);
    fill_and_link();
    code_.bind(done_);
    code_.mov(WEFT_SLOT(frames.current), ecx);
    code_.pop_all({rsi, rdi});
    code_.ret();

    code_.bind(contested);
    find_owner(code_);
    code_.cmp(owner_key(), rax);
    code_.jne(owned);
    code_.mov(rdi, WEFT_SLOT(thread.self));
    code_.cmp(owner_slot(), rdi);
    code_.je(owned);
    code_.or_(WEFT_SLOT(scratch.call.node_start), layout::kFrameFollowsReturn);
    become_owner(code_);
    code_.jmp(owned);
    code_.bind(exhausted);
    add_node();
    slow_path([&] { evict(); });
    code_.bind(crowded);
    slow_path([&] { sweep(); });
  }

 private:
  void read_return_address() {
    const Label read = code_.newLabel();
    code_.xor_(edi, edi);
    code_.on_fault(read);
    code_.mov(rdi, x86::ptr(rax));
    code_.bind(read);
  }

  void fill_and_link() {
    code_.mov(WEFT_NODE(key), rax);
    code_.mov(WEFT_NODE(frame), edx);
    code_.mov(WEFT_NODE(return_address), rdi);
    code_.mov(WEFT_NODE(handler), 0);
    code_.mov(rax, WEFT_SLOT(scratch.call.node_start));
    code_.mov(WEFT_NODE(saved).cloneResized(8), rax);
    code_.mov(edi, WEFT_SLOT(scratch.call.fingerprint));
    code_.mov(WEFT_NODE(fingerprint), edi);
    code_.mov(edi, WEFT_SLOT(frames.top));
    code_.mov(WEFT_NODE(outer), edi);
    code_.test(eax, layout::kFrameOpen);
    code_.cmovnz(edi, ecx);
    code_.mov(WEFT_SLOT(frames.top), edi);
    code_.mov(eax, WEFT_NODE(next));
    code_.mov(WEFT_SLOT(frames.free), eax);
    code_.mov(eax, in_slot(rsi, 0, 4));
    code_.mov(WEFT_NODE(next), eax);
    code_.mov(in_slot(rsi, 0, 4), ecx);
  }

  // Falls through if there can be no more.
  void add_node() {
    const Label no_memory = code_.newLabel();
    const Label full = code_.newLabel();
    code_.cmp(WEFT_SLOT(frames.index.entries), layout::kMaxFrames);
    code_.jae(full);
    code_.push(rax);
    code_.mov(ecx, sizeof(layout::FrameNode));
    begin_entry(code_, kNodeHeap, no_memory);
    end_entry(code_, kNodeHeap, ecx, rsi);
    code_.sub(eax, kFrameBase);
    code_.mov(WEFT_SLOT(frames.free), eax);
    code_.pop(rax);
    code_.call(count_node_);
    find_bucket(code_, rsi, rax);
    code_.jmp(allocate_);
    code_.bind(no_memory);
    code_.pop(rax);
    code_.bind(full);
  }

  // The path has five more registers, and leaves ebx zero if there is no room.
  template <typename Emit>
  void slow_path(Emit emit_path) {
    code_.push_all({rbx, r8, r9, r10, r11});
    emit_path();
    code_.test(ebx, ebx);
    code_.pop_all({rbx, r8, r9, r10, r11});
    code_.jnz(allocate_);
    code_.mov(ecx, layout::kDiscardedFrame);
    code_.jmp(done_);
  }

  // Takes nodes in turn, so that abandoned ones go in the end. A pending one still owes its event.
  void evict() {
    const Label done = code_.newLabel();
    const Label next = code_.newLabel();
    code_.mov(ebx, WEFT_SLOT(frames.nodes.first));
    code_.test(ebx, ebx);
    code_.jz(done);
    code_.mov(ebx, kEvictionAttempts);
    const Label again = code_.here();
    choose_victim();
    code_.cmp(WEFT_NODE(handler), 0);
    code_.jne(next);
    code_.mov(r10d, ecx);
    code_.mov(r9, WEFT_NODE(key));
    find_bucket(code_, r8, r9);
    walk_chain(code_, r8, r9, [&](const ChainWalk& walk) {
      code_.cmp(ecx, r10d);
      code_.jne(walk.pass);
      forget_node(r8);
      code_.jmp(done);
    });
    code_.bind(next);
    code_.dec(ebx);
    code_.jnz(again);
    code_.bind(done);
  }

  void choose_victim() {
    const Label next_chunk = code_.newLabel();
    const Label chosen = code_.newLabel();
    code_.mov(r8d, WEFT_SLOT(frames.victim_chunk));
    code_.mov(ecx, WEFT_SLOT(frames.victim));
    code_.test(r8d, r8d);
    code_.jz(next_chunk);
    code_.cmp(ecx, WEFT_AT(r8, Chunk, end));
    code_.jb(chosen);
    code_.mov(r8d, WEFT_AT(r8, Chunk, next));
    code_.bind(next_chunk);
    code_.test(r8d, r8d);
    code_.cmovz(r8d, WEFT_SLOT(frames.nodes.first));
    code_.mov(WEFT_SLOT(frames.victim_chunk), r8d);
    code_.lea(ecx, x86::ptr(r8, sizeof(layout::Chunk)));
    code_.bind(chosen);
    code_.lea(r8d, x86::ptr(rcx, sizeof(layout::FrameNode)));
    code_.mov(WEFT_SLOT(frames.victim), r8d);
    code_.sub(ecx, kFrameBase);
  }

  // Releases what earlier calls left at this key, and keeps the chain short enough to be walked whole. ebx
  // counts its free places, and r10 is the link of the oldest node that can be given up.
  void sweep() {
    const Label done = code_.newLabel();
    code_.mov(r8d, esi);
    code_.mov(ebx, layout::kMaxFrameChain);
    code_.xor_(r10d, r10d);
    walk_chain(code_, r8, r9, [&](const ChainWalk& walk) {
      release_if_stale(walk.released);
      code_.dec(ebx);
      code_.cmp(WEFT_NODE(handler), 0);
      code_.cmove(r10d, r8d);
    });
    code_.test(ebx, ebx);
    code_.jnz(done);
    code_.mov(ebx, r10d);
    code_.test(ebx, ebx);
    code_.jz(done);
    code_.mov(ecx, in_slot(r10, 0, 4));
    forget_node(r10);
    code_.bind(done);
  }

  void forget_node(const Gp& link) {
    code_.and_(WEFT_NODE(saved), ~layout::kFrameOpen);
    release_node(code_, link, r11);
  }

  // A node with this return address may be another probe's, or belong to a caller that made a tail call.
  void release_if_stale(const Label& released) {
    const Label keep = code_.newLabel();
    const Label not_pending = code_.newLabel();
    const Label release = code_.newLabel();
    code_.cmp(WEFT_NODE(key), rax);
    code_.jne(keep);
    code_.cmp(WEFT_NODE(handler), 0);
    code_.je(not_pending);
    code_.cmp(WEFT_NODE(return_address), rdi);
    code_.je(keep);
    code_.dec(WEFT_SLOT(frames.pending));
    code_.jmp(release);
    code_.bind(not_pending);
    code_.cmp(WEFT_NODE(return_address), rdi);
    code_.jne(release);
    code_.cmp(WEFT_NODE(frame), edx);
    code_.jne(keep);
    note_contest(release);
    code_.bind(release);
    const Label has_ended = code_.newLabel();
    code_.test(WEFT_SLOT(scratch.call.node_start), layout::kFrameFollowsReturn);
    code_.jne(has_ended);
    end_call_if_it_strayed(code_, r11);
    code_.bind(has_ended);
    forget_node(r8);
    code_.jmp(released);
    code_.bind(keep);
  }

  void note_contest(const Label& done) {
    code_.mov(r11d, WEFT_SLOT(scratch.call.fingerprint));
    code_.cmp(WEFT_NODE(fingerprint), r11d);
    code_.jne(done);
    code_.test(WEFT_SLOT(scratch.call.node_start), layout::kFrameFollowsReturn);
    code_.jne(done);
    code_.test(WEFT_NODE(saved), layout::kFrameOpen | layout::kFrameContested);
    code_.jz(done);
    code_.or_(WEFT_SLOT(scratch.call.node_start), layout::kFrameContested);
  }

  Emitter& code_;
  Label count_node_;
  Label allocate_ = code_.newLabel();
  Label done_ = code_.newLabel();
};

void emit_search(Emitter& code, bool closes) {
  const Label unseen = code.newLabel();
  const Label usual = code.newLabel();
  const Label unusual = code.newLabel();
  const auto leave = [&] {
    code.mov(WEFT_SLOT(frames.current), ecx);
    code.pop_all({rsi, rdi});
    code.ret();
  };
  code.push_all({rsi, rdi});
  find_bucket(code, rsi, rax);
  walk_chain(code, rsi, rdi, [&](const ChainWalk& walk) {
    code.cmp(WEFT_NODE(key), rax);
    code.jne(walk.pass);
    code.cmp(WEFT_NODE(frame), edx);
    code.jne(walk.pass);
    code.cmp(WEFT_NODE(handler), 0);
    code.jne(walk.pass);
    if (closes) {
      // Other registers mean another coroutine's call, which had the same place on the stack.
      code.mov(edi, WEFT_SLOT(scratch.call.fingerprint));
      code.cmp(WEFT_NODE(fingerprint), edi);
      code.jne(unseen);
    }
    code.test(WEFT_NODE(saved),
              closes ? layout::kFrameContested | layout::kFrameUnwound : layout::kFrameContested);
    code.jnz(closes ? unusual : unseen);
    code.bind(usual);
    if (closes) {
      end_call(code, rdi);
      release_node(code, rsi, rdi);
    }
    // Another return address means another call, whose entry this thread did not see.
    code.on_fault(unseen);
    code.mov(rdi, x86::ptr(rax));
    code.cmp(WEFT_NODE(return_address), rdi);
    code.jne(unseen);
    const Label owned = code.newLabel();
    code.cmp(has_owners(code), 0);
    code.je(owned);
    find_owner(code);
    code.cmp(owner_key(), rax);
    code.jne(owned);
    code.mov(rdi, WEFT_SLOT(thread.self));
    code.cmp(owner_slot(), rdi);
    code.jne(unseen);
    code.bind(owned);
    leave();
  });
  code.bind(unseen);
  if (closes) {
    code.mov(has_owners(code), 1);
    find_owner(code);
    code.mov(owner_key(), rax);
    become_owner(code);
  }
  code.mov(ecx, layout::kUnseenFrame);
  leave();
  if (!closes) return;

  // A contested node stays, for the other calls that may return here.
  code.bind(unusual);
  take_back_unwinding(code);
  code.test(WEFT_NODE(saved), layout::kFrameContested);
  code.jz(usual);
  end_call(code, rdi);
  code.jmp(unseen);
}

void emit_elapsed_time(Emitter& code) {
  const Label known = code.newLabel();
  code.mov(rax, WEFT_SLOT(scratch.now));
  code.test(rax, rax);
  code.short_().jnz(known);
  code.read_ordered_ticks_to_rax();
  code.mov(WEFT_SLOT(scratch.now), rax);
  code.bind(known);
  // A coroutine may have begun on another thread, whose core's counter is ahead.
  code.xor_(edx, edx);
  code.sub(rax, WEFT_NODE(ticks));
  code.cmovb(rax, rdx);
  code.turn_ticks_into_nanoseconds();
  code.ret();
}

}  // namespace

void emit_frame_routines(Emitter& code, RoutineLabels& routines) {
  const auto hash_node = [&] {
    code.push(rdx);
    code.mov(rdx, WEFT_NODE(key));
    hash_frame_key(code, rax, rdx);
    code.pop(rdx);
  };
  const Label count_node =
      emit_index_growth(code, {WEFT_SLOT_OFFSET(frames.index), layout::kFrameBucketBits,
                               kFrameBase + offsetof(layout::FrameNode, next), hash_node});
  routines.begin(Routine::open_frame);
  FrameOpener(code, count_node).emit();
  routines.begin(Routine::find_frame);
  emit_search(code, false);
  routines.begin(Routine::close_frame);
  emit_search(code, true);
  routines.begin(Routine::elapsed_time);
  emit_elapsed_time(code);
}

}  // namespace weft::codegen
