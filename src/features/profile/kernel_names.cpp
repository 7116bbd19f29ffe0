#include "features/profile/kernel_names.h"

#include <sstream>

#include "base/descriptor.h"
#include "symbols/function_names.h"

namespace weft::profiling {
namespace {

// Where the kernel's code is linked. A module's is linked at 0.
constexpr uint64_t kKernelLinkAddress = 0xffffffff81000000;

std::string names_of_loaded_modules() {
  const Result<std::string> listing = read_file("/proc/modules");
  std::istringstream lines(listing ? *listing : "");
  std::string names;
  for (std::string line; std::getline(lines, line);) names += line.substr(0, line.find(' ') + 1);
  return names;
}

}  // namespace

const symbols::KernelSymbol* KernelNames::function_at(uint64_t address) {
  if (const symbols::KernelSymbol* function = kernel_ ? kernel_->function_at(address) : nullptr)
    return function;
  const std::string modules = names_of_loaded_modules();
  if (std::exchange(loaded_modules_, modules) == modules) return nullptr;
  Result<std::unique_ptr<symbols::Kernel>> opened = symbols::Kernel::open_symbols();
  if (!opened || (*opened)->hides_addresses()) return nullptr;
  biases_.clear();
  kernel_ = std::move(*opened);
  for (std::string_view last; const symbols::KernelSymbol& symbol : kernel_->symbols()) {
    if (!symbol.is_code || std::exchange(last, symbol.module) == symbol.module) continue;
    const uint64_t linked_at = symbol.module == symbols::kKernelImage ? kKernelLinkAddress : 0;
    biases_.try_emplace(symbol.module, LoadBias{symbol.address - linked_at});
  }
  return kernel_->function_at(address);
}

bool KernelNames::name(uint64_t address, kernel::SourceOutput& output) {
  const auto [entry, is_new] = named_.try_emplace(address);
  if (!is_new) return entry->second;
  trace::Symbol symbol{0, RuntimeAddress(address), {"[kernel]"}, "[kernel]"};
  if (const symbols::KernelSymbol* function = function_at(address)) {
    const LoadBias bias = biases_.at(function->module);
    const FileAddress start = bias.to_file(RuntimeAddress(function->address));
    symbol.functions = {std::string(symbols::without_compiler_suffix(function->name))};
    symbol.module = function->module;
    symbol.file_address = bias.to_file(symbol.address);
    symbol.code = {start, start + kernel_->size_of(*function)};
    entry->second = true;
  }
  output.name(symbol);
  return entry->second;
}

}  // namespace weft::profiling
