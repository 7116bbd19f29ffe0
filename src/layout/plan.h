// A change to the target's code, with all that the keeper must know to run it and to undo it.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "base/address.h"
#include "base/bytes.h"
#include "base/registers.h"

namespace weft::layout {

// A fault at `load` resumes at `resume`, with all registers as they were.
struct Fixup {
  RuntimeAddress load;
  RuntimeAddress resume;
};

// Stands before a load through a pointer of the program's. It does nothing until the keeper, having seen the
// load fault, gives it a WatchedLoad and turns it into a jump: see watched_load.h.
struct LoadSwitch {
  RuntimeAddress opcode;
  RuntimeAddress number;  // of its WatchedLoad: 32 bits
  RuntimeAddress end;     // of the load, or of the call that makes it
};

// The code that runs a site's probes. It calls nothing but Subroutines, and waits only at its end. No signal
// handler runs on top of it: the keeper first lets the thread finish, so a body needs no guard against
// itself.
//
//   cold paths (any order)
//   prologue:  save registers; test the gate; the probes
//   check:     cmp byte gs:[attention], 0
//              unless that is 0 or the keeper is dead, call the wait and check again
//   epilogue:  restore registers
//              jmp code.end, if there is a guard
//   guard:     a comparison, and a conditional jump to `prologue`
//   code.end:  the site's own instruction follows
//
// While the keeper lives, every path from `prologue` leads through `check`. To stop a thread at the end of a
// body, the keeper sets kKeeperWaits. It takes a thread out of the wait or the epilogue by doing the rest
// for it. Once the keeper is dead, a body that is entered touches no GS.
struct Body {
  RuntimeRange code;
  RuntimeAddress entry;  // the guard, or without one the prologue
  RuntimeAddress prologue;
  RuntimeAddress check;
  RuntimeAddress epilogue;
  std::vector<Fixup> fixups;
  std::vector<LoadSwitch> switches;

  [[nodiscard]] bool is_in_guard(RuntimeAddress address) const {
    return entry != prologue && address >= entry;
  }
};

// Code that bodies call.
struct Subroutines {
  RuntimeRange code;
  std::vector<Fixup> fixups;
  std::vector<LoadSwitch> switches;
  // The loop in which a thread waits for the keeper. Its stack then has kSavedInWait, and the return address.
  RuntimeRange wait;
};

// From the top of the stack.
inline constexpr std::array kSavedInWait = {Register::rax, Register::rcx, Register::rdx, Register::rsi,
                                            Register::rdi, Register::r10, Register::r11};

// A point in the program's own code: the next instruction, and whether the probes there have run.
struct ProgramPoint {
  RuntimeAddress address;
  bool probes_ran = false;
  bool call_probes_ran = false;  // those that run only for a call, which come first
};

// What a thread at `code` is doing in the program's own terms. A detour has one for each instruction that
// it adds, outside its bodies, and one for each body's entry. To turn the thread's registers into the
// program's: load `saved_register` from [rsp], if there is one, then add `stack_adjustment` to rsp.
struct Position {
  RuntimeAddress code;
  ProgramPoint point;
  int32_t stack_adjustment = 0;
  std::optional<Register> saved_register;
};

// Where a thread goes on that is at the program's instruction `address`, which a detour has moved or whose
// probes it runs.
struct Resumption {
  RuntimeAddress address;
  RuntimeAddress before_probes;
  RuntimeAddress after_probes;
  // The program's own copy can no longer be run. Otherwise a thread that is there stays there.
  bool overwritten = false;
  RuntimeAddress after_call_probes;

  [[nodiscard]] RuntimeAddress place_for(ProgramPoint point) const {
    if (point.probes_ran) return after_probes;
    return point.call_probes_ran ? after_call_probes : before_probes;
  }
};

struct Edit {
  RuntimeAddress address;
  Bytes original;
  Bytes patched;
};

// The keeper sends a thread that hits the int3 at `address` to `target`.
struct Trap {
  RuntimeAddress address;
  RuntimeAddress target;
};

using DetourId = uint64_t;

// Edits that belong together, and the generated code that they lead to.
struct Detour {
  DetourId id = 0;  // unique in the process
  std::vector<Edit> edits;
  std::vector<Trap> traps;
  std::vector<Body> bodies;  // the Position at each one's `code.end` tells which site it serves
  std::vector<Position> positions;
  std::vector<Resumption> resumptions;
  RuntimeRange code;  // all that was generated for it
};

// Generated code or constant data, to be written inside a region.
struct Content {
  RuntimeAddress address;
  Bytes bytes;
};

// Applied as a whole or not at all, while all threads are stopped.
struct Plan {
  // To map, readable and executable. Each gets a view of the SharedHeader in the kSharedHeaderSize bytes
  // below it, and its first kRegionHeaderSize bytes are the keeper's.
  std::vector<RuntimeRange> regions;
  std::vector<Content> contents;
  std::vector<Subroutines> subroutines;
  std::vector<DetourId> removed;
  std::vector<Detour> added;
  std::vector<RuntimeAddress> semaphores;  // of USDT sites: 16-bit counters to raise by one
  std::vector<RuntimeRange> unloaded;      // the code here is gone: forget what was done to it
  // What probes that are removed leave behind.
  std::vector<RuntimeAddress> lowered_semaphores;
  std::vector<RuntimeRange> removed_subroutines;
  std::vector<uint32_t> dropped_frames;  // the ids of call frames, which threads may still have open
  uint64_t later_log_bytes = 0;          // that the undo log must have room for, when a plan comes in parts
};

constexpr uint64_t kRegionHeaderSize = 2048;

}  // namespace weft::layout
