// What the front end asks of the keeper on a debugger's behalf. Addresses, bytes and registers are the
// program's own: nothing here shows a patch, a breakpoint or generated code.
#pragma once

#include <variant>
#include <vector>

#include "base/address.h"
#include "base/bytes.h"

namespace weft::process::debug {

// Comes first. Halts every thread, abandons the calls of an earlier debugger, and replies as ListThreads.
struct Begin {};

struct ThreadAction {
  int32_t tid = 0;  // 0 for all that no earlier action names, also those still to start
  bool step = false;
  int32_t signal = 0;
};

// Lets the named threads run, until a Halted report.
struct Run {
  std::vector<ThreadAction> actions;
};

// Ends this run, or else the next.
struct Interrupt {};

// Signal N is bit N - 1.
struct SetSignalPolicy {
  uint64_t unreported = 0;
  uint64_t discarded = 0;  // at a detach, if it has been reported
};

// Replies with the ids of the halted threads, the main one first.
struct ListThreads {};

// Replies with a user_regs_struct, and then the XSAVE area.
struct ReadRegisters {
  int32_t tid = 0;
};

struct WriteRegisters {
  int32_t tid = 0;
  Bytes bytes;  // as read; the XSAVE area may be left out
};

struct ReadSignalInfo {
  int32_t tid = 0;
};

// Replies with what comes before the first unmapped byte.
struct ReadMemory {
  RuntimeAddress address;
  uint64_t size = 0;
};

struct WriteMemory {
  RuntimeAddress address;
  Bytes bytes;
};

struct SetBreakpoint {
  RuntimeAddress address;
  bool inserted = false;
};

// Takes out the probes and the shared memory, and goes on debugging. Share may follow again.
struct Uninstall {};

using Request =
    std::variant<Begin, Run, Interrupt, SetSignalPolicy, ListThreads, ReadRegisters, WriteRegisters,
                 ReadSignalInfo, ReadMemory, WriteMemory, SetBreakpoint, Uninstall>;

enum class Cause : uint8_t {
  signal,  // the thread gets it only if the next Run says so
  breakpoint,
  step,
  interrupt,
  nothing_runs,  // the threads that were let run have ended
};

// A reply's values carry bytes as their count, and then the bytes.
inline std::vector<uint64_t> pack(ByteView bytes) {
  std::vector<uint64_t> values(1 + (bytes.size() + 7) / 8, 0);
  values[0] = bytes.size();
  std::copy(bytes.begin(), bytes.end(), reinterpret_cast<uint8_t*>(values.data() + 1));
  return values;
}

inline Bytes unpack(const std::vector<uint64_t>& values) {
  const auto* first = reinterpret_cast<const uint8_t*>(values.data() + 1);
  return {first, first + values.at(0)};
}

}  // namespace weft::process::debug
