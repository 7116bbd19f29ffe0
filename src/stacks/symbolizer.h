// Names the code addresses in probes' records, so that a trace can be read without the binaries.
#pragma once

#include <deque>
#include <mutex>
#include <unordered_map>

#include "stacks/address_space.h"
#include "trace/address_fields.h"

namespace weft::stacks {

// The main thread and the collector both use it. Modules are not thread-safe, so whoever reads any module
// holds its lock.
class Symbolizer {
 public:
  [[nodiscard]] std::unique_lock<std::mutex> lock_modules() { return std::unique_lock(modules_); }

  // These three need the lock.
  trace::AddressSpaceId new_space();
  // An unloaded image stays in its space, since records that point into it may still be unread. If `image`
  // overlaps one, the process moves to another space: an earlier one with the same images, or a new one.
  trace::AddressSpaceId add_image(trace::AddressSpaceId space, const LoadedImage& image);
  [[nodiscard]] const AddressSpace& space(trace::AddressSpaceId id) const { return spaces_.at(id); }

  // For the collector's thread. Gives `sink` the symbols that it has not had yet.
  Result<void> name_addresses(trace::AddressSpaceId space, ByteView record,
                              std::span<const trace::AddressField> fields, trace::Sink& sink);

 private:
  // `word` is as in trace/code_word.h. A frame always gets a symbol; a function pointer only a real name.
  Result<void> name(trace::AddressSpaceId space, uint64_t word, bool is_frame, trace::Sink& sink);

  std::mutex modules_;
  std::deque<AddressSpace> spaces_;
  std::vector<std::unordered_map<uint64_t, bool>> has_symbol_;  // for the words seen in each space
};

}  // namespace weft::stacks
