// Gives names to the code addresses in records, so that a trace needs no binaries.
#pragma once

#include <mutex>
#include <unordered_set>
#include <vector>

#include "recording/images.h"
#include "trace/address_fields.h"
#include "trace/items.h"

namespace weft::recording {

// Two threads use it, and modules are not thread-safe: whoever touches any module holds the lock.
class Symbolizer {
 public:
  [[nodiscard]] std::unique_lock<std::mutex> lock_modules() { return std::unique_lock(modules_); }

  // These two need the lock held.
  trace::AddressSpaceId new_space();
  // Images stay after they are unloaded. Only one that takes an old one's place leads to another space, which
  // is an earlier one if that has the same images.
  trace::AddressSpaceId add_image(trace::AddressSpaceId space, const LoadedImage& image);

  // Null if there is none. It also needs the lock.
  [[nodiscard]] const LoadedImage* image_at(trace::AddressSpaceId space, RuntimeAddress address) const;

  using AddressField = trace::AddressField;

  // For the collector's thread. Gives `sink` the names that it has not had yet.
  Result<void> name_addresses(trace::AddressSpaceId space, ByteView record,
                              std::span<const AddressField> fields, trace::Sink& sink);
  // Empty outside all images.
  std::optional<symbols::UnwindRow> unwind_row_at(trace::AddressSpaceId space, RuntimeAddress address);

 private:
  // These take a word of trace/code_word.h.
  Result<void> name(trace::AddressSpaceId space, uint64_t word, trace::Sink& sink);
  trace::Symbol describe(trace::AddressSpaceId space, uint64_t word);

  std::mutex modules_;
  std::vector<std::vector<LoadedImage>> spaces_;
  std::vector<std::unordered_set<uint64_t>> named_;
};

}  // namespace weft::recording
