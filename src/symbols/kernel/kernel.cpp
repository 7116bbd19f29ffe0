#include "symbols/kernel/kernel.h"

#include <algorithm>
#include <cstdlib>

#include "base/descriptor.h"

namespace weft::symbols {
namespace {

constexpr std::string_view kTypesFolder = "/sys/kernel/btf/";
constexpr size_t kAddressDigits = 16;
// Where the kernel's code is linked. A module's is linked at 0.
constexpr uint64_t kKernelLinkAddress = 0xffffffff81000000;

// A line is "ADDRESS KIND NAME", and for a module's symbol also a tab and "[MODULE]".
std::optional<KernelSymbol> parse_symbol(std::string_view line) {
  if (line.size() <= kAddressDigits + 3) return std::nullopt;
  const char kind = line[kAddressDigits + 1];
  KernelSymbol symbol{.address = std::strtoull(line.data(), nullptr, 16),
                      .name = line.substr(kAddressDigits + 3),
                      .module = kKernelImage,
                      .is_code = kind == 't' || kind == 'T' || kind == 'w' || kind == 'W'};
  if (const size_t bracket = line.back() == ']' ? symbol.name.find("\t[") : std::string_view::npos;
      bracket != std::string_view::npos) {
    symbol.module = symbol.name.substr(bracket + 2, symbol.name.size() - bracket - 3);
    symbol.name = symbol.name.substr(0, bracket);
    // Generated code comes and goes.
    if (symbol.module == "bpf" || symbol.module.starts_with("__builtin__")) return std::nullopt;
  }
  return symbol;
}

}  // namespace

Result<std::unique_ptr<Kernel>> Kernel::open() {
  std::shared_ptr<Btf> types = WEFT_TRY(Btf::open(std::string(kTypesFolder).append(kKernelImage)));
  std::unique_ptr<Kernel> kernel = WEFT_TRY(open_symbols());
  kernel->types_ = std::move(types);
  return kernel;
}

Result<std::unique_ptr<Kernel>> Kernel::open_symbols() {
  auto kernel = std::make_unique<Kernel>();
  kernel->listing_ = WEFT_TRY(read_file("/proc/kallsyms"));
  std::vector<KernelSymbol>& symbols = kernel->symbols_;
  for (std::string_view rest = kernel->listing_; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    if (const std::optional<KernelSymbol> symbol = parse_symbol(line)) symbols.push_back(*symbol);
    rest.remove_prefix(std::min(rest.size(), line.size() + 1));
  }
  // Only the modules, which come last, are out of order.
  const auto by_address = [](const KernelSymbol& left, const KernelSymbol& right) {
    return left.address < right.address;
  };
  const auto unsorted = std::is_sorted_until(symbols.begin(), symbols.end(), by_address);
  std::stable_sort(unsorted, symbols.end(), by_address);
  std::inplace_merge(symbols.begin(), unsorted, symbols.end(), by_address);
  for (std::string_view last; const KernelSymbol& symbol : symbols) {
    if (!symbol.is_code || std::exchange(last, symbol.module) == symbol.module) continue;
    const uint64_t linked_at = symbol.module == kKernelImage ? kKernelLinkAddress : 0;
    kernel->biases_.try_emplace(symbol.module, LoadBias{symbol.address - linked_at});
  }
  return kernel;
}

uint64_t Kernel::size_of(const KernelSymbol& symbol) const {
  if (symbol.address == 0) return 0;
  const auto next = std::ranges::upper_bound(symbols_, symbol.address, {}, &KernelSymbol::address);
  const bool is_last = next == symbols_.end() || next->module != symbol.module || !next->is_code;
  const uint64_t end = is_last ? round_up(symbol.address + 1, kPageSize) : next->address;
  return (next == symbols_.end() ? end : std::min(end, next->address)) - symbol.address;
}

const KernelSymbol* Kernel::function_at(uint64_t address) const {
  const auto next = std::ranges::upper_bound(symbols_, address, {}, &KernelSymbol::address);
  if (next == symbols_.begin()) return nullptr;
  const KernelSymbol& symbol = *std::prev(next);
  return symbol.is_code && address - symbol.address < size_of(symbol) ? &symbol : nullptr;
}

std::optional<trace::Symbol> Kernel::describe(uint64_t address) const {
  const KernelSymbol* function = function_at(address);
  if (function == nullptr) return std::nullopt;
  const LoadBias bias = biases_.at(function->module);
  const FileAddress start = bias.to_file(RuntimeAddress(function->address));
  return trace::Symbol{.address = RuntimeAddress(address),
                       .functions = {std::string(function->name)},
                       .module = std::string(function->module),
                       .file_address = bias.to_file(RuntimeAddress(address)),
                       .code = {start, start + size_of(*function)}};
}

const KernelSymbol* Kernel::only_symbol(const std::string& name) {
  const auto [known, is_new] = only_symbols_.try_emplace(name);
  if (!is_new) return known->second;
  for (const KernelSymbol& symbol : symbols_) {
    if (symbol.name != name) continue;
    if (known->second != nullptr) return known->second = nullptr;
    known->second = &symbol;
  }
  return known->second;
}

Btf& Kernel::types_of(std::string_view module) {
  if (module == kKernelImage) return *types_;
  auto known = module_types_.find(module);
  if (known == module_types_.end()) {
    const Result<std::shared_ptr<Btf>> opened = Btf::open(std::string(kTypesFolder).append(module), types_);
    known = module_types_.emplace(module, opened ? *opened : types_).first;
  }
  return *known->second;
}

bool Kernel::has_own_types(std::string_view module) {
  return module == kKernelImage || &types_of(module) != types_.get();
}

}  // namespace weft::symbols
