// Room in the target for generated code and tables.
#pragma once

#include <optional>
#include <vector>

#include "codegen/body.h"
#include "process/proc_files.h"

namespace weft::recording {

// Where `size` bytes can be mapped: within a jump's reach of `neighbour`, or anywhere without one.
std::optional<RuntimeAddress> find_free_range(std::span<const process::MemoryMap> maps, uint64_t size,
                                              std::optional<RuntimeRange> neighbour);

// It is a value: plan on a copy, and keep the copy once the plan is in the target.
class CodeSpace {
 public:
  struct Room {
    RuntimeRange free;
    codegen::Environment environment;
  };

  CodeSpace(int32_t pid, codegen::Environment environment)
      : pid_(pid), environment_(std::move(environment)) {}
  // For a forked child.
  CodeSpace(int32_t pid, CodeSpace parents) : CodeSpace(std::move(parents)) { pid_ = pid; }

  // At least `size` bytes, near `neighbour` if there is any such place. A new region is added to `plan`.
  Result<Room> find_room(uint64_t size, std::optional<RuntimeRange> neighbour, layout::Plan& plan);
  // Cuts the regions of a finished plan, which were sized by a guess, to what it has put in them.
  void trim_regions(layout::Plan& plan);
  // `address` is the start of a room. Returns what was taken, with its padding.
  RuntimeRange fill(RuntimeAddress address, Bytes bytes, layout::Plan& plan);
  // Nothing can run or read this any more.
  void release(RuntimeRange range);

 private:
  [[nodiscard]] const Room* existing_room(uint64_t size, std::optional<RuntimeRange> neighbour) const;
  Result<Room> add_region(RuntimeRange region, layout::Plan& plan);

  int32_t pid_;
  codegen::Environment environment_;
  std::vector<Room> regions_;  // each as if it were empty
  std::vector<Room> rooms_;    // by address; none is empty, and none touches another
};

}  // namespace weft::recording
