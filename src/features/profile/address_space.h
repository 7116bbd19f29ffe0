// The code that one process has mapped, and what is known of each address at which a frame was seen.
#pragma once

#include <map>
#include <unordered_map>

#include "kernel/source.h"
#include "recording/images.h"

namespace weft::profiling {

struct Place {
  enum class Kind : uint8_t { unmapped, generated, in_file };

  Kind kind = Kind::unmapped;
  bool has_name = false;
  symbols::UnwindRow row;
};

// What the spaces of a recording share.
struct SpaceResources {
  recording::ImageFinder images;
  trace::AddressSpaceId next_id = 1 << 24;  // above those of probed processes
};

class AddressSpace {
 public:
  explicit AddressSpace(SpaceResources& resources) : resources_(&resources), id_(resources.next_id++) {}

  // It changes when other code takes the place of code that has been named.
  [[nodiscard]] trace::AddressSpaceId id() const { return id_; }
  [[nodiscard]] AddressSpace copy() const;
  [[nodiscard]] bool has(const process::MemoryMap& map) const;
  [[nodiscard]] bool has_code_at(uint64_t address) const;
  void add(const process::MemoryMap& map);

  // Names the address in `output` if it is new. `pid` is a process that has this space.
  Place place_at(uint64_t address, int32_t pid, kernel::SourceOutput& output);

 private:
  struct Region {
    process::MemoryMap map;
    bool was_opened = false;
    std::optional<symbols::Image> image;
  };

  void open(Region& region, int32_t pid) const;
  Place describe(Region& region, RuntimeAddress address, int32_t pid, trace::Symbol& symbol) const;

  SpaceResources* resources_;
  trace::AddressSpaceId id_;
  std::map<RuntimeAddress, Region> regions_;  // by their ends
  std::unordered_map<uint64_t, Place> places_;
};

}  // namespace weft::profiling
