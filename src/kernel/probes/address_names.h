// Names the kernel's code addresses in records, and takes the probe's own frames out of their stacks.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "kernel/source.h"
#include "symbols/kernel/kernel.h"
#include "trace/address_fields.h"

namespace weft::kernel {

class AddressNames {
 public:
  explicit AddressNames(const symbols::Kernel& kernel) : kernel_(kernel) {}

  void define(const trace::Schema& schema) { fields_[schema.id] = trace::address_fields(schema); }
  // `record` is an event or a key, from a program of weft's.
  void prepare(std::span<uint8_t> record, SourceOutput& output);

 private:
  [[nodiscard]] std::vector<uint64_t> without_own_frames(ByteView stack) const;
  void prepare_stack(std::span<uint8_t> record, size_t span_offset, SourceOutput& output);
  void name(uint64_t word, bool is_frame, SourceOutput& output);

  const symbols::Kernel& kernel_;
  std::unordered_map<uint32_t, std::vector<trace::AddressField>> fields_;
  std::unordered_set<uint64_t> named_;
};

}  // namespace weft::kernel
