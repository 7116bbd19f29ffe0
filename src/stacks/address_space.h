// Which file a process has at each address, what the code there is called, and how to unwind from it.
#pragma once

#include <map>

#include "stacks/images.h"
#include "trace/items.h"

namespace weft::stacks {

struct DescribedCode {
  trace::Symbol symbol;   // it has at least one function; its space and run-time address are not set
  bool has_name = false;  // if not, the function is called MODULE+0xSTART, or by its mapping, in brackets
};

class AddressSpace {
 public:
  // Both return whether it has replaced other code whose names may have been used.
  // An image replaces whole all that it overlaps.
  bool add(const LoadedImage& image);
  // A mapping replaces only the addresses that it covers. Its file is unknown until open_file_at().
  bool add(const process::MemoryMap& map);
  // `pid` is a process that has this address space.
  void open_file_at(RuntimeAddress address, ImageFinder& finder, int32_t pid);

  [[nodiscard]] bool has(const LoadedImage& image) const;
  [[nodiscard]] bool has(const process::MemoryMap& map) const;
  [[nodiscard]] bool has_images_of(const AddressSpace& other) const;
  [[nodiscard]] bool contains(RuntimeAddress address) const { return region_at(address) != nullptr; }
  // Whether it is in a mapping without a file, as a JIT compiler's code is.
  [[nodiscard]] bool is_generated(RuntimeAddress address) const;
  // Null if there is none.
  [[nodiscard]] const LoadedImage* image_at(RuntimeAddress address) const;

  [[nodiscard]] symbols::UnwindRow rule_at(RuntimeAddress address) const;
  // For a return address, ask for the byte before it. See symbols::describe_code() for `scope_key`.
  [[nodiscard]] DescribedCode describe(RuntimeAddress address, uint64_t scope_key = 0) const;

 private:
  struct Region {
    process::MemoryMap map;
    bool was_opened = false;
    std::optional<LoadedImage> image;
  };

  [[nodiscard]] const Region* region_at(RuntimeAddress address) const;

  std::map<RuntimeAddress, Region> regions_;  // by their ends
};

}  // namespace weft::stacks
