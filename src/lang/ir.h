// The probe IR: instructions over 64-bit temporaries. Types are gone by here: each operation states its
// width and signedness. Jumps go forward, but for loops that count down from a constant, so every program
// ends. A temporary lives from its first write to its last read, or to the end of a loop that it was written
// before. It may be written on several paths.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/address.h"
#include "base/registers.h"
#include "lang/map_shape.h"
#include "trace/schema.h"

namespace weft::ir {

using Temp = uint32_t;
using Label = uint32_t;

struct Operand {
  // reg: the thread's register at the site.
  enum class Kind : uint8_t { none, constant, temp, reg };

  Kind kind = Kind::none;
  uint64_t value = 0;

  static constexpr Operand constant(uint64_t number) { return {Kind::constant, number}; }
  static constexpr Operand temp(Temp number) { return {Kind::temp, number}; }
  static constexpr Operand reg(Register name) { return {Kind::reg, static_cast<uint64_t>(name)}; }
  friend constexpr bool operator==(Operand, Operand) = default;
};

// The float conditions are false for a NaN, except float_not_equal.
enum class Condition : uint8_t {
  equal,
  not_equal,
  less_signed,
  less_or_equal_signed,
  less_unsigned,
  less_or_equal_unsigned,
  float_equal,
  float_not_equal,
  float_less,
  float_less_or_equal,
};

enum class Builtin : uint8_t {
  pid,
  tid,
  cpu,
  flags,            // the arithmetic flags, in their places in rflags, with bit 1 and IF set
  has_result,       // return programs: 0 if it runs at a tail call whose return cannot be probed, else 1
  signal_mask,      // what note_signal_mask stored last
  kernel_counters,  // the address of the thread's KernelCounters, or 0 if it has none
  ticks,            // now, on the clock that stamps records
  kernel_flags,     // kernel programs: all of rflags
  zeros,            // the address of symbols::kZerosSize bytes that nobody writes
  event_gaps,       // how many of the probe's events this thread has lost, plus the pauses so far
  pauses,           // of the recording, so far
  steady_ns,        // now, on a clock that is never adjusted
  clock_offset,     // from that clock to the one of events' times
  name_low,         // the halves of the thread's name, padded with zeros
  name_high,
};

enum class KernelCounter : uint8_t { off_cpu, switches, faults, syscalls };

constexpr uint64_t offset_of(KernelCounter counter) {
  return sizeof(uint64_t) * static_cast<uint64_t>(counter);
}

// `a` and `b` are the operands, and "fails" means a jump to `label` that leaves `result` undefined.
enum class Op : uint8_t {
  move,  // result = a
  // result = a OP b, wrapping at 64 bits. Shifts take b modulo 64.
  add,
  subtract,
  multiply,
  bit_and,
  bit_or,
  bit_xor,
  shift_left,
  shift_right_signed,
  shift_right_unsigned,
  // Fail if b is 0. INT64_MIN / -1 wraps, with remainder 0.
  divide_signed,
  divide_unsigned,
  remainder_signed,
  remainder_unsigned,
  sign_extend,  // result = the low `width` bytes of a
  zero_extend,
  compare,      // result = a `condition` b ? 1 : 0; `width` matters for floats only
  highest_bit,  // result = the number of a's highest bit that is set; a is not 0

  // Floats of `width` bytes (4 or 8) are their bits, zero-extended, and round to nearest.
  float_add,
  float_subtract,
  float_multiply,
  float_divide,
  signed_to_float,
  unsigned_to_float,
  float_to_signed,  // truncates; out of range or NaN gives INT64_MIN
  float_resize,     // to `width` bytes, from the other size

  load,         // result = `width` bytes at a + `offset`, extended as `is_signed` says; fails if unreadable
  read_vector,  // result = the 8 bytes from byte `offset` (0 or 8) of xmm number `index`
  read_x87,     // the same of st(`index`), which has 10 bytes
  read_thread_pointer,  // result = fs:0; fails if the thread has none yet
  read_builtin,         // result = Builtin number `index`
  // result = the C string at a, taken to end after b bytes at the latest (b may be none), equals
  // strings[index] ? 1 : 0. Fails only if a byte that decides it is unreadable.
  string_equals,
  buffer_address,  // result = where the text of buffer `index` is, to be read like any memory
  get_local,       // result = the thread's own word number `index`, which starts as 0
  get_variable,    // result = shared variable number `index`
  set_variable,    // shared variable number `index` = a
  // Adds a to shared variable number `index` in one step, whatever other threads do. result = its old value.
  add_to_variable,
  // In one step too: the variable = b if it is a. result = its old value.
  exchange_variable,
  set_local,

  put_in_buffer,  // the low `width` bytes of a, at b + `offset` from the text of buffer `index`
  // As put_stack, but to the text of kStackBuffer. result = how many bytes, plus 1 if the stack is cut.
  stack_to_buffer,

  // An entry of map `index` is put together, apart from any record: first its words, and then its texts.
  begin_entry,
  put_entry_word,  // a, as the key at `offset`
  // The string at a, as for put_string, as the key at `offset` or else as the value. Fails if it is longer
  // than `size`, or any of it is unreadable.
  put_entry_text,
  // Each ends the entry, and is one step whatever other threads do. A full map counts a loss.
  map_get,   // result = the value, or the address of its copy in buffer `size`; fails if the key is absent
  map_set,   // to a, or to the text. result = the old number, or 0
  map_add,   // a, to a value that starts as 0
  map_take,  // deletes the key. result = its number, or 0
  map_swap,  // sets a. Fails unless the value is b or, without b, the key is absent

  // Entry programs keep values for later in the same call, in slots 0 to kMaxEntrySlots - 1.
  save_at_entry,  // slot `index` = a
  save_entry_time,
  // `a` is the address at which the call's return address is stored. Both fail if the entry was not seen,
  // and read_entry also if the slot was not saved.
  read_entry,     // result = slot `index`
  read_duration,  // result = nanoseconds since save_entry_time; the same for all reads of one hit

  label,   // defines `label`
  jump,    // to `label`
  branch,  // to `label` if (a `condition` b) != `negated`
  loop,    // defines `label`, for the one `repeat` that ends the loop. Loops nest, and none is entered in its
           // middle
  repeat,  // takes 1 from the temporary a, which nothing else in the loop writes; goes to `label` unless that
           // makes it 0

  // A record is begun, filled and ended with no other begun in between, and no jump leaves it. `offset` is
  // a place in its fixed part. Every status byte, and on every path, is written before it ends.
  begin_event,  // of schema `index`; if there is no room, counts the loss and jumps to `label`, past its end
  begin_key,    // of schema `index`, zeroed
  put,          // the low `width` bytes of a
  put_memory,   // `size` bytes from address a; fails if any is unreadable, and leaves them zero in a key
  // The string at a, with its TailSpan at `offset`: up to a NUL, or b bytes if that is sooner (b may be
  // none). With `exact_length`, b bytes whatever they hold. It is cut at `size` bytes. result = its
  // ValueStatus: present; truncated, also if it runs into unreadable memory; or unreadable from its start.
  put_string,
  // Up to `size` / 8 addresses, with their TailSpan at `offset`, unwinding from the thread's registers as
  // if they were at the address in the code word a, which is the first. result = its ValueStatus: present or
  // truncated.
  put_stack,
  // These write a tail piece by piece. A position is a number that grows by one with each byte. The program
  // sees to it that all stay within the record's greatest size.
  tail_position,  // result = where the next tail begins, which is aligned
  seek,           // the next tail begins at the position a
  put_at,         // the low `width` bytes of a, at the position b + `offset`
  copy_to_tail,   // b bytes from address a, to where the next tail begins; fails if any is unreadable
  put_span,       // at `offset`, the TailSpan of b bytes from the position a
  end_event,
  // Adds a (none for `count`) to the aggregation whose schema is `index`. If that schema has fields, this
  // ends the key just begun. For quantiles, b is the bucket, and `size` the count of keys after `by`.
  aggregate,

  count_fault,
  stop,              // ends the recording once this hit is done
  snapshot,          // freezes the rings of a flight recorder, unless they are frozen or it is resting
  note_libraries,    // the loader's list of libraries is changing
  forget_name,       // the thread is about to change its name
  note_signal_mask,  // the thread's signal mask is now a
};

struct Instruction {
  Op op = Op::move;
  Temp result = 0;
  Operand a;
  Operand b;
  Label label = 0;
  Condition condition = Condition::equal;
  uint8_t width = 8;
  bool is_signed = false;
  bool negated = false;
  bool exact_length = false;
  int32_t offset = 0;
  uint32_t size = 0;
  uint32_t index = 0;
  // Of what reads memory for a record: where that has the reason, should it fail.
  std::optional<uint16_t> status_offset;
};

constexpr uint32_t kMaxEntrySlots = 16;

// What the instructions need to know of a schema.
struct RecordShape {
  uint32_t schema = 0;
  uint16_t fixed_size = 0;
  uint16_t max_size = 0;  // with the longest tails; at most kMaxRecordSize
  bool has_fields = false;
  bool follows_event = false;  // as in its trace::Schema
};

// The thread's own words.
constexpr uint32_t kSpanLocals = 64;
constexpr uint32_t kLocals = kSpanLocals + 32;

// A buffer holds a text for the rest of one expression. The word before the text is its length.
constexpr uint32_t kTextBuffers = 3;
constexpr uint32_t kStackBuffer = kTextBuffers;

struct Program {
  uint32_t probe = 0;  // 0 for weft's own hooks, which count nothing and also run while probes are paused
  std::vector<Instruction> instructions;
  uint32_t temp_count = 0;
  uint32_t label_count = 0;
  std::vector<std::string> strings;
  std::vector<RecordShape> records;
  std::vector<trace::Aggregation> aggregations;
  std::vector<MapShape> maps;
};

}  // namespace weft::ir
