// IR to x86-64: the body that runs at a site, and the subroutines that bodies share.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "base/registers.h"
#include "error/result.h"
#include "lang/ir.h"
#include "layout/plan.h"
#include "layout/slot_readers.h"
#include "symbols/module.h"

namespace weft::codegen {

// What the program overwrites after the site before it reads it, so that a body need not save it.
struct DeadState {
  RegisterSet registers;
  bool flags = false;
};

// What one probe keeps about the calls of one function, from their entry on.
struct CallFrame {
  uint32_t id = 0;                               // unique in the process, from 1
  std::shared_ptr<const ir::Program> on_entry;   // null if nothing is saved
  std::shared_ptr<const ir::Program> on_return;  // null if the frame only serves entry values
  // What compile_return_handler made of on_return. Needed if the function has a tail call, or
  // `runs_at_unwind`.
  std::optional<RuntimeAddress> return_handler;
  bool runs_at_unwind = false;  // on_return does, and not at a return
  bool only_follows = false;    // with that: it runs at a return too, and is no hit of its probe
  bool is_closed = false;  // at each of the function's exits, so a call that stays open has been abandoned
  bool has_fingerprint = false;
};

// The operand of an indirect jump: base + index * scale + displacement, or what is stored there.
struct JumpOperand {
  std::optional<Register> base;
  std::optional<Register> index;
  uint8_t scale = 1;
  uint64_t displacement = 0;  // for a RIP-relative operand, the whole address
  bool in_memory = false;
};

// An instruction by which a call leaves its function.
struct Exit {
  enum class Kind : uint8_t { ret, tail_call, conditional_tail_call, indirect_jump };

  Kind kind = Kind::ret;
  uint8_t condition_code = 0;  // the low four bits of the jcc's opcode
  // An indirect jump is a tail call if it lands outside `own_code`, or at the start of its first range.
  JumpOperand operand;
  std::vector<RuntimeRange> own_code;
  std::optional<FileAddress> target;  // of a direct jump
  bool is_fall = false;               // there is no jump: the target comes next
};

struct SiteProbe {
  std::shared_ptr<const ir::Program> program;
  uint32_t frame = 0;                     // the CallFrame that it reads entry values from, if any
  std::optional<uint8_t> condition_code;  // it runs only if a jcc with this code would jump
};

// See built_in.h.
class BuiltIn;
class BuiltInRoutines;

// These run in this order: the first three before the site's probes, and the last after them.
struct BuiltInWork {
  std::shared_ptr<const BuiltIn> return_site;
  std::shared_ptr<const BuiltIn> support;
  std::shared_ptr<const BuiltIn> entry;
  std::shared_ptr<const BuiltIn> exit;  // if SiteWork::exit is taken
};

// All that happens at one address, in this order.
struct SiteWork {
  // The site is a return address: run the return programs that tail calls left pending for it.
  bool completes_tail_calls = false;
  std::vector<std::shared_ptr<const CallFrame>> opens;  // the site is a function's entry
  std::vector<SiteProbe> probes;
  std::optional<Exit> exit;
  std::vector<std::shared_ptr<const CallFrame>> closes;  // if `exit` is taken
  // The site is the call before such a return address. Whatever is pending for the call that it is about
  // to make was abandoned by an exception or a longjmp.
  bool discards_tail_calls = false;
  // An exception or a longjmp is about to go on with this stack pointer.
  std::optional<JumpOperand> unwinds_to;
  BuiltInWork built_in;
};

// Where the shared subroutines of a region are.
struct Runtime;

struct Environment {
  layout::SlotGeometry geometry;
  const layout::TableSpace* tables = nullptr;  // has a place for each aggregation of the programs
  bool wait_when_full = false;
  bool has_event_limit = false;
  bool keeps_dead_state = false;           // a debugger may look at it
  RuntimeAddress shared_header;            // within reach of the code, as is the runtime
  std::shared_ptr<const Runtime> runtime;  // null only for compile_runtime
  std::shared_ptr<const BuiltInRoutines> built_in_routines;
  uint32_t clock_step = 1;  // a power of two: for tests, the counter is rounded down to it
};

struct BodyCode {
  Bytes bytes;
  layout::Body body;
};

struct SubroutineCode {
  Bytes bytes;
  layout::Subroutines subroutines;
  RuntimeAddress entry;                    // of a return handler
  std::shared_ptr<const Runtime> runtime;  // from compile_runtime
};

// Each makes code that starts at `at`.
Result<SubroutineCode> compile_runtime(const Environment& environment, RuntimeAddress at);
Result<SubroutineCode> compile_return_handler(const CallFrame& frame, const Environment& environment,
                                              RuntimeAddress at);
// `site` is the address of the program's instruction.
Result<BodyCode> compile_body(const SiteWork& work, RuntimeAddress site, DeadState dead,
                              const Environment& environment, RuntimeAddress at);

// The table that put_stack searches, for a module whose UnwindTableEntry::code_begin is `code_begin`.
Bytes encode_unwind_table(std::span<const symbols::UnwindRow> rows, FileAddress code_begin);

}  // namespace weft::codegen
