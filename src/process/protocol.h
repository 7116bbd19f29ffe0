// What the front end and the keeper say to each other.
#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "error/error.h"
#include "layout/plan.h"
#include "layout/slot_readers.h"
#include "process/debug_protocol.h"

namespace weft::process {

// One program in one process: an exec ends a target, and may start another.
using TargetId = uint32_t;

// Requests. Seize, Share, WarmPool, Apply, CallFunctions and ShowKernelView get a Reply.

// Starts to trace a running process, and changes nothing in it. Replies with its TargetId.
struct Seize {
  int32_t pid = 0;
  bool follow = false;
  bool awaits_exec = false;  // it is weft's own child, and its program is announced as a NewTarget
  bool reports_deaths = false;
};

// Gives the target its shared memory, with probes paused. Replies with the keeper's descriptor of it.
struct Share {
  TargetId target = 0;
  layout::SlotGeometry geometry;
  bool touch_rings = false;
  bool wait_when_full = false;
  std::optional<uint64_t> memory_limit;  // --memory
  uint64_t buffer_size = 0;              // --buffer
  // Of the first Apply, so that a lack of memory is known before any thread is stopped.
  uint64_t code_size = 0;
  bool needs_pool = false;
  uint64_t inherited_common_from = 0;  // from here on, a forked child gets a copy of the common area
};

// Touches some more of the pool's first pages, and stops no thread. Replies with 1 while any are left.
struct WarmPool {
  TargetId target = 0;
};

// Replies with the removed detours whose code must stay, since a signal frame may still lead into it.
struct Apply {
  TargetId target = 0;
  layout::Plan plan;
  // In the same stop, empties the threads' tables into a TablesTaken. It is TableSpace::extent().
  std::optional<uint32_t> takes_tables;
  bool only_writes = false;   // the plan has nothing but contents, for which no thread need stop
  bool more_follows = false;  // it is a part of a larger one
  bool needs_pool = false;    // for rings, keys, call frames or many tallies
};

// Replies with what each returned, or 0 where it failed.
struct CallFunctions {
  TargetId target = 0;
  std::vector<RuntimeAddress> functions;
};

// Maps the target's view of its kernel facts for its probes, and over `windows`.
struct ShowKernelView {
  TargetId target = 0;
  int32_t descriptor = -1;  // the front end's
  std::vector<RuntimeAddress> windows;
};

// Answers a NewTarget, a Held or a ProbesLost, and ends the first work on a seized target. Until then, the
// target's probes may be changing, so its children do not inherit them.
struct Resume {
  TargetId target = 0;
  int32_t tid = 0;
};

// While the front end changes targets unasked, no forked child may inherit. Gets a Reply.
struct AllowInheritance {
  bool is_allowed = true;
};

// The next program that the target's process executes is announced as a NewTarget.
struct FollowExec {
  TargetId target = 0;
};

struct Detach {
  TargetId target = 0;
};

struct ReleaseSlot {
  TargetId target = 0;
  uint32_t slot = 0;
};

// Answers a TargetEnded: the front end needs nothing more of the target's.
struct Forget {
  TargetId target = 0;
};

// Gets a Reply.
struct Debug {
  TargetId target = 0;
  debug::Request request;
};

using Request = std::variant<Seize, Share, Apply, CallFunctions, ShowKernelView, Resume, Detach, ReleaseSlot,
                             Forget, Debug, FollowExec, AllowInheritance, WarmPool>;

struct Reply {
  std::optional<Error> failure;
  std::vector<uint64_t> values;
};

// A forked child has kept its parent's probes, as they are at this report, and has shared memory of its
// own.
struct Inheritance {
  uint32_t shared_descriptor = 0;  // the keeper's
  uint64_t ticks = 0;
  bool waits = false;
};

// Its one thread waits, before the program's first instruction or on its way out of fork, unless it has
// inherited.
struct NewTarget {
  TargetId target = 0;
  int32_t pid = 0;
  std::optional<TargetId> parent;
  bool forked = false;  // it runs its parent's program
  std::optional<Inheritance> inheritance;
};

struct ThreadStarted {
  TargetId target = 0;
  int32_t pid = 0;
  int32_t tid = 0;
  uint32_t slot = 0;
  RuntimeAddress address;
  bool muted = false;
  // Then the slot is announced again: for each later thread, and when it becomes the last one's own.
  bool stands_in = false;
};

struct ThreadEnded {
  TargetId target = 0;
  uint32_t slot = 0;
  uint64_t ticks = 0;
  std::string name;  // that it had at its exit
};

// A thread waits for the front end.
struct Held {
  TargetId target = 0;
  int32_t tid = 0;
  bool libraries_changed = false;
  std::optional<RuntimeAddress> wanted_return_site;
  std::optional<uint32_t> asking_slot;  // with kInstrumentAsked
};

struct TargetEnded {
  enum class Cause : uint8_t { exited, executed, detached, stop_wanted };

  TargetId target = 0;
  Cause cause = Cause::exited;
  RuntimeAddress stop_site;
  uint64_t ticks = 0;
  int32_t status = 0;  // if it exited, as waitpid gives it
};

// Ends a debug::Run.
struct Halted {
  TargetId target = 0;
  int32_t tid = 0;
  debug::Cause cause = debug::Cause::signal;
  int32_t signal = 0;
};

// A signal has ended the process. Comes before its TargetEnded.
struct Died {
  TargetId target = 0;
  int32_t pid = 0;
  int32_t tid = 0;  // that took the signal
  uint64_t ticks = 0;
  int32_t signal = 0;
  std::optional<RuntimeAddress> fault_address;
  std::optional<int32_t> sender;
  std::vector<uint64_t> registers;  // by Register, then rip and rflags; empty if they could not be read
  RuntimeAddress stack_begin;
  Bytes stack;
};

// What the tables of the running threads held.
struct TablesTaken {
  TargetId target = 0;
  std::vector<layout::TableBytes> threads;
};

// All that weft has mapped into one process has grown to this.
struct MemoryAdded {
  uint64_t bytes = 0;
};

// Something that makes the recording less than complete.
struct Notice {
  Error notice;
};

// A target has started a process, and children are not followed.
struct ChildLeftOut {
  int32_t pid = 0;
};

// A process that should be traced goes on without its probes.
struct ProcessLeftOut {
  int32_t pid = 0;
  Error cause;
};

// The target has undone or overwritten the edits that lead to the probes at `sites`.
struct ProbesLost {
  TargetId target = 0;
  std::vector<RuntimeAddress> sites;
  uint64_t longest_ns = 0;  // that they can have been gone, since any earlier such report
};

using Report = std::variant<Reply, NewTarget, ThreadStarted, ThreadEnded, Held, TargetEnded, Notice, Died,
                            TablesTaken, MemoryAdded, Halted, ChildLeftOut, ProcessLeftOut, ProbesLost>;

Bytes encode(const Request& request);
Bytes encode(const Report& report);
void decode(ByteView bytes, Request& request);
void decode(ByteView bytes, Report& report);

}  // namespace weft::process
