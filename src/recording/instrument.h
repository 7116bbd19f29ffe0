// How a feature has work of its own run at functions' entries and exits, and reads the totals that this keeps
// in an area of each thread's slot.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "layout/slot_layout.h"
#include "recording/resolver.h"
#include "stacks/address_space.h"
#include "trace/items.h"

namespace weft::recording {

// A site has one of each: where functions share an exit, the first one's work runs there.
struct FunctionWork {
  std::shared_ptr<const codegen::BuiltIn> on_entry;
  std::shared_ptr<const codegen::BuiltIn> on_exit;  // at each `ret` and tail call; may be null
  // Then `on_exit` runs only at each `ret`, also in the functions that this one jumps to directly.
  bool follows_jumps = false;
  // Called if one of its sites cannot be probed, so that the function gets none of this work after all.
  std::function<void()> on_withdrawal;
};

// Work at the entry of a function that no probe names, such as `setjmp`. It is not reported.
struct SupportWork {
  FileAddress entry;
  std::shared_ptr<const codegen::BuiltIn> work;
};

// Gives the schema an id, which it returns, and announces it. Its `probe` must be set.
using DefineSchema = std::function<uint32_t(trace::Schema schema)>;

struct ProbedProcess {
  int32_t pid = 0;
  uint64_t start_ticks = 0;  // when it got its probes
  const stacks::AddressSpace& space;
};

// The target may write anything to `area`, and does so while it is read unless the thread has ended.
struct ThreadArea {
  int32_t pid = 0;
  int32_t tid = 0;
  trace::AddressSpaceId space = 0;
  std::span<uint8_t> area;
  uint64_t held_ticks = 0;  // see ThreadState
  layout::Slot slot;
  uint32_t place = 0;  // of `area`

  static ThreadArea of(const layout::Slot& slot, const layout::SlotGeometry& geometry, int32_t pid = 0,
                       int32_t tid = 0, trace::AddressSpaceId space = 0) {
    const uint32_t place = layout::SlotMap(geometry).instrument;
    const auto held = layout::load_shared<uint64_t>(slot.head(), offsetof(layout::ThreadState, held_ticks));
    return {pid, tid, space, slot.head().subspan(place, geometry.instrument_size), held, slot, place};
  }
};

struct InstrumentOutput {
  trace::TableList& tables;
  double ticks_per_ns = 1;
  // For as long as the lock is held, modules can be read.
  std::function<std::unique_lock<std::mutex>()> lock_modules;
  // Null if there is none. It needs that lock.
  std::function<const LoadedImage*(trace::AddressSpaceId space, RuntimeAddress address)> image_at;
  trace::Summary& summary;
};

class Instrument {
 public:
  virtual ~Instrument() = default;

  // These are called on the main thread, and may read modules.

  // In each slot, at SlotMap::instrument. It starts as zeros.
  [[nodiscard]] virtual uint32_t area_size() const = 0;
  // Of the area that a process's threads share, at SharedHeader::common_area.
  [[nodiscard]] virtual uint64_t common_area_size() const { return 0; }
  // A forked child gets a copy of it from this offset on. The rest is zeros there.
  [[nodiscard]] virtual uint64_t inherited_common_from() const { return 0; }
  // Before the code of these images runs with probes.
  virtual void prepare_common_area(std::span<uint8_t> /*area*/,
                                   std::span<const LoadedImage* const> /*fresh*/) {}
  [[nodiscard]] virtual std::shared_ptr<const codegen::BuiltInRoutines> routines() const { return nullptr; }
  // Then find_functions() gives the functions of the built-in probes, whatever their locations say.
  [[nodiscard]] virtual bool finds_functions() const { return false; }
  virtual Result<std::vector<Match>> find_functions(std::span<const LoadedImage* const> /*fresh*/,
                                                    bool /*must_find*/) {
    return std::vector<Match>();
  }
  // For each real function that a built-in probe names, in each process and also in libraries that are
  // loaded later. Without `on_entry` it is passed over; with an error it is listed as skipped.
  virtual Result<FunctionWork> work_for(uint32_t probe, const Match& function,
                                        const DefineSchema& define) = 0;
  // For each image, before its functions.
  virtual std::vector<SupportWork> support_in(const LoadedImage& /*image*/) { return {}; }
  // Runs at each return site that a tail call has asked for, whichever function has returned.
  [[nodiscard]] virtual std::shared_ptr<const codegen::BuiltIn> return_site_work() const { return nullptr; }
  // A process that was running already has got its probes.
  virtual void join(const ProbedProcess& /*process*/) {}
  // For a thread that waits because it has set kInstrumentAsked.
  virtual void answer(const ProbedProcess& /*process*/, const ThreadArea& /*thread*/) {}
  // Whether its totals are named by their addresses. Then, before a library runs in another's place, it is
  // asked to put aside each thread's totals for those addresses. The thread may have ended.
  [[nodiscard]] virtual bool keeps_addresses() const { return false; }
  virtual void retire_addresses(const ThreadArea& /*thread*/,
                                const std::function<bool(RuntimeAddress)>& /*is_replaced*/) {}

  // These are called on the collector's thread. `live` are the threads that have not ended.

  // The area is about to be cleared. `ticks` is when the thread ended, or was let go.
  virtual void end_thread(const ThreadArea& thread, uint64_t ticks) = 0;
  // Later totals start from zero here.
  virtual void reset(std::span<const ThreadArea> live) = 0;
  // For work that must go on while probes are paused.
  virtual void set_paused(bool /*paused*/, std::span<const ThreadArea> /*live*/) {}
  // Gives the totals so far. It can be called again and again, and last of all with no live thread.
  virtual void report(std::span<const ThreadArea> live, const InstrumentOutput& output) = 0;
};

}  // namespace weft::recording
