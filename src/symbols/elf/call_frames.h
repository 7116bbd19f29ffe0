// Call frame information, reduced to the few forms that compilers emit for x86-64.
#pragma once

#include <elfutils/libdw.h>

#include <memory>
#include <optional>

#include "symbols/module.h"

namespace weft::symbols {

// The canonical frame address: a register plus an offset, or what is stored there, plus an addend.
struct FrameAddressRule {
  uint64_t dwarf_register = 0;
  int64_t offset = 0;
  bool is_indirect = false;
  uint64_t addend = 0;
};

class FrameRules {
 public:
  // Nothing if `information`, which may be null, does not cover the address.
  static std::optional<FrameRules> at(Dwarf_CFI* information, FileAddress address);

  // Where the next rules take over.
  [[nodiscard]] FileAddress end() const;
  [[nodiscard]] std::optional<FrameAddressRule> frame_address() const;
  [[nodiscard]] UnwindRow row() const;

 private:
  FrameRules(Dwarf_Frame* frame, FileAddress address) : frame_(frame, &std::free), address_(address) {}

  [[nodiscard]] UnwindRow::Base base_of(const FrameAddressRule& rule) const;
  [[nodiscard]] std::optional<int16_t> saved_at(int dwarf_register) const;
  [[nodiscard]] bool is_outermost() const;
  [[nodiscard]] bool is_plt() const;

  std::unique_ptr<Dwarf_Frame, void (*)(void*)> frame_;
  FileAddress address_;
};

}  // namespace weft::symbols
