// A thread's share of the shared memory. Its GS base points to the start, which is a ThreadState.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "base/address.h"

namespace weft::layout {

// Why a thread waits when it leaves a probe body. Bits of ThreadState::attention.
enum Attention : uint8_t {
  kKeeperWaits = 1,  // set by the keeper
  kLibrariesChanged = 2,
  // Asks for `wanted_return_site` to be patched. The body did nothing else, and is run again.
  kReturnSiteWanted = 4,
  // The next hit may not fit, so the thread must wait until ring_has_room().
  kRingFull = 8,
  kStopWanted = 16,
  // Asks for the thread's name. The body did nothing else, and is run again.
  kNameWanted = 32,
  // Asks the recording's Instrument to look at its area. The body did nothing else, and is run again.
  kInstrumentAsked = 128,
};

// A thread waits in a loop until the keeper, which polls, takes it out. At an int3 it would get SIGTRAP if
// the keeper were killed just then.
enum class Wait : uint8_t {
  none,
  announced,
  claimed,  // the keeper is about to stop it, so it must not go on into a call of the program's
};

struct ThreadState {
  uint8_t attention;
  // A child that shares the target's memory and is not followed. Its records are thrown away; it must not
  // write variables, take from the limit, stop the recording, or ask for anything.
  uint8_t muted;
  Wait wait;
  uint8_t sleeps_at_once;  // a real-time thread that spun would keep weft off its CPU
  int32_t pid;
  int32_t tid;
  uint32_t slot;  // its number
  uint64_t self;  // the slot's address in the target
  uint64_t signal_mask;
  uint64_t wanted_return_site;
  uint64_t kernel_counters;  // their address in the process's view, or 0
  uint64_t held_ticks;       // how long it has waited for weft
  uint64_t waits_since_ticks;
  std::array<char, 16> name;
  uint64_t name_version;  // it is current while this is one more than kRenamesVariable
};

constexpr uint32_t kMaxProbes = 4096;
constexpr uint64_t kMinRingSize = 16 << 10;
constexpr uint64_t kMaxRingSize = 1 << 30;
constexpr uint64_t kDefaultRingSize = 16 << 20;

// The slots and the pool behind them lie within 4 GiB, so that a place in either is 32 bits from any slot.
constexpr uint64_t kMaxSlotRoom = (uint64_t{2} << 30) - (1 << 20);
constexpr uint64_t kMaxPoolCapacity = uint64_t{2} << 30;

// Under --memory, a thread for which there is no slot gets a stub, which is a ThreadState alone. It runs
// weft's hooks, and its hits are counted as lost. Stubs are numbered from here.
constexpr uint32_t kFirstStub = 1 << 15;

// The shared file of a recording: the header, the common area, the stubs, room for the slots, and the pool.
// The target maps only as much of the last two as it needs and may have.
struct SlotGeometry {
  uint64_t ring_size = 0;  // the most that one thread holds; 0 if no probe records events
  // Whole pages between the header and the slots, for built-in work that spans threads.
  uint64_t common_area_size = 0;
  bool keyed_tables = false;
  bool call_frames = false;  // for return probes and entry values
  bool overwrites = false;   // the ring is a flight recorder's, and has two banks: see flight_ring.h
  uint32_t instrument_size = 0;
  bool rings_are_assured = false;  // the pool grows by `ring_size` for each thread, so rings need not share
  // These are whole pages.
  uint32_t totals_in_slot = kPageSize;
  uint64_t stub_room = 0;
  uint64_t slot_room = kMaxSlotRoom;
  uint64_t pool_capacity = kMaxPoolCapacity;

  // A multiple of the page size.
  [[nodiscard]] uint64_t slot_size() const;
  // In the shared file.
  [[nodiscard]] uint64_t offset_of_slot(uint64_t slot) const;
  [[nodiscard]] uint64_t offset_of_stubs() const { return offset_of_slot(0) - stub_room; }
  [[nodiscard]] uint64_t offset_of_pool() const { return offset_of_slot(0) + slot_room; }
  [[nodiscard]] uint64_t file_size() const { return offset_of_pool() + pool_capacity; }
};

// Whether a thread that asked with kRingFull can go on.
bool ring_has_room(std::span<const uint8_t> slot, const SlotGeometry& geometry);

}  // namespace weft::layout
