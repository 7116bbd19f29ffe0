#include "features/profile/kernel_names.h"

#include <sstream>

#include "base/descriptor.h"
#include "symbols/function_names.h"

namespace weft::profiling {
namespace {

std::string names_of_loaded_modules() {
  const Result<std::string> listing = read_file("/proc/modules");
  std::istringstream lines(listing ? *listing : "");
  std::string names;
  for (std::string line; std::getline(lines, line);) names += line.substr(0, line.find(' ') + 1);
  return names;
}

}  // namespace

std::optional<trace::Symbol> KernelNames::describe(uint64_t address) {
  if (kernel_ && kernel_->function_at(address) != nullptr) return kernel_->describe(address);
  const std::string modules = names_of_loaded_modules();
  if (std::exchange(loaded_modules_, modules) == modules) return std::nullopt;
  Result<std::unique_ptr<symbols::Kernel>> opened = symbols::Kernel::open_symbols();
  if (!opened || (*opened)->hides_addresses()) return std::nullopt;
  kernel_ = std::move(*opened);
  return kernel_->describe(address);
}

bool KernelNames::name(uint64_t address, kernel::SourceOutput& output) {
  const auto [entry, is_new] = named_.try_emplace(address);
  if (!is_new) return entry->second;
  std::optional<trace::Symbol> symbol = describe(address);
  if (symbol) symbol->functions = {std::string(symbols::without_compiler_suffix(symbol->functions.front()))};
  output.name(symbol.value_or(trace::Symbol{0, RuntimeAddress(address), {"[kernel]"}, "[kernel]"}));
  return entry->second = symbol.has_value();
}

}  // namespace weft::profiling
