// The reading side of a thread's slot. Whatever the target has written there, these stay inside the slot
// and end soon.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>

#include "base/bytes.h"
#include "base/record.h"
#include "layout/ring_stamp.h"
#include "layout/slot.h"

namespace weft::layout {

class RingReader {
 public:
  RingReader(Slot slot, const SlotGeometry& geometry, RuntimeAddress address);

  // Appends to `records` what was published and not yet read, oldest first, and frees the blocks that it
  // has emptied. It stops early, between records, once `records` holds about `limit` bytes.
  struct Progress {
    // False if more may follow that is older than this call: it stopped early, or the thread was caught
    // between taking a time stamp and publishing its record.
    bool caught_up = true;
    bool more_to_read = false;  // it stopped early
    bool corrupt = false;       // the ring's own state makes no sense; nothing more will come
  };
  Progress read(Bytes& records, size_t limit);

  // Records that lay next to each other in the ring.
  struct Stretch {
    RingPlace place;
    size_t size = 0;
  };
  // What the last read appended.
  [[nodiscard]] const std::vector<Stretch>& stretches() const { return stretches_; }

 private:
  bool take(ByteView published, Bytes& records, size_t limit);
  Progress give_up();

  Slot slot_;
  SlotGeometry geometry_;
  uint32_t tag_;
  std::vector<Stretch> stretches_;
  uint32_t block_ = 0;  // the number of the block being read
  uint32_t taken_ = 0;  // bytes of it
  bool corrupt_ = false;
};

struct ProbeCounters {
  uint64_t lost_ring_full;
  uint64_t faults;
  uint64_t recorded;  // only counted in a ring that overwrites
  uint64_t unwound;
  uint64_t strays;  // calls that were gone without a trace, or returned after they seemed unwound
  uint64_t suspended_loads;
  uint64_t lost_entries;  // changes for which a map had no room
};

ProbeCounters read_probe_counters(const Slot& slot, uint32_t probe);

// Where an aggregation keeps its totals in every slot.
struct TablePlace {
  uint32_t schema = 0;
  uint32_t offset = 0;  // among the totals; all of it is in one page
  bool keyed = false;
  RowKind kind = RowKind::total;
};

class TableSpace {
 public:
  // Fails once the slot has no room for another.
  std::optional<TablePlace> reserve(uint32_t schema, bool keyed, RowKind kind);
  // Its place is given to a later one, so every slot's tables must have been emptied since its last hit.
  void release(uint32_t schema);
  // How many bytes of a slot's totals have been in use.
  [[nodiscard]] uint32_t extent() const { return used_; }
  [[nodiscard]] const TablePlace* find(uint32_t schema) const;
  [[nodiscard]] const std::map<uint32_t, TablePlace>& places() const { return places_; }

 private:
  std::map<uint32_t, TablePlace> places_;       // by schema
  std::multimap<uint32_t, uint32_t> released_;  // offsets, by size
  uint32_t used_ = 0;
};

struct TableRow {
  uint32_t schema = 0;
  ByteView key;  // a record; empty without `by`
  uint64_t count = 0;
  uint64_t value = 0;
  std::span<const uint64_t> buckets;
};

// Copies of the parts of a slot that hold aggregations.
struct TableBytes {
  Bytes totals;
  Bytes arena;
};

// `extent` is a TableSpace's.
TableBytes copy_tables(const Slot& slot, uint32_t extent);
// The slot's thread must be at rest.
void empty_tables(const Slot& slot, uint32_t extent);

// Visits each row that has been hit.
void read_tables(const TableBytes& bytes, const TableSpace& tables,
                 const std::function<void(const TableRow&)>& visit);
// How many hits found no room for their key.
uint64_t read_dropped(const TableBytes& bytes, const TablePlace& table);

}  // namespace weft::layout
