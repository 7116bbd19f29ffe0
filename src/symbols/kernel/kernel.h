// The running kernel and its modules: their symbols and their types. Not thread-safe.
#pragma once

#include <span>

#include "base/address.h"
#include "symbols/kernel/btf.h"
#include "trace/items.h"

namespace weft::symbols {

constexpr std::string_view kKernelImage = "vmlinux";

struct KernelSymbol {
  uint64_t address = 0;  // 0 if the kernel hides it
  std::string_view name;
  std::string_view module;
  bool is_code = false;
};

class Kernel {
 public:
  static Result<std::unique_ptr<Kernel>> open();
  // Needs no BTF, and must not be asked for types.
  static Result<std::unique_ptr<Kernel>> open_symbols();

  // In the order of their addresses.
  [[nodiscard]] std::span<const KernelSymbol> symbols() const { return symbols_; }
  [[nodiscard]] bool hides_addresses() const { return symbols_.empty() || symbols_.back().address == 0; }
  // `symbol` is one of symbols(). Up to the next one, so with any padding.
  [[nodiscard]] uint64_t size_of(const KernelSymbol& symbol) const;
  // Null if there is none.
  [[nodiscard]] const KernelSymbol* function_at(uint64_t address) const;
  // With its module, and its offset there. Nothing if the address is in no function.
  [[nodiscard]] std::optional<trace::Symbol> describe(uint64_t address) const;
  // Null unless exactly one has the name.
  const KernelSymbol* only_symbol(const std::string& name);

  // For a module without types of its own, the kernel's.
  Btf& types_of(std::string_view module);
  [[nodiscard]] bool has_own_types(std::string_view module);

 private:
  std::string listing_;
  std::vector<KernelSymbol> symbols_;
  std::map<std::string_view, LoadBias> biases_;  // by module
  std::map<std::string, const KernelSymbol*> only_symbols_;
  std::shared_ptr<Btf> types_;
  std::map<std::string, std::shared_ptr<Btf>, std::less<>> module_types_;
};

}  // namespace weft::symbols
