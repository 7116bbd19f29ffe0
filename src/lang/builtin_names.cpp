#include "lang/builtin_names.h"

#include "base/registers.h"
#include "lang/literals.h"

namespace weft::lang {
namespace {

using Kind = BuiltinName::Kind;

constexpr std::pair<std::string_view, Kind> kNames[] = {
    {"rip", Kind::rip},           {"eflags", Kind::eflags}, {"retval", Kind::retval},
    {"duration", Kind::duration}, {"args", Kind::args},     {"locals", Kind::locals},
    {"regs", Kind::regs},         {"stack", Kind::stack},   {"caller", Kind::caller},
    {"pid", Kind::pid},           {"tid", Kind::tid},       {"cpu", Kind::cpu},
    {"errno", Kind::error_number}};
// In the order of ir::KernelCounter.
constexpr std::array<std::string_view, 4> kKernelCounterNames = {"offcpu", "switches", "faults", "syscalls"};

}  // namespace

std::optional<BuiltinName> find_builtin(std::string_view name) {
  for (const auto& [known, kind] : kNames)
    if (name == known) return BuiltinName{kind};
  for (unsigned number = 0; number < kRegisterNames.size(); number++)
    if (name == kRegisterNames[number]) return BuiltinName{Kind::reg, number};
  for (unsigned number = 0; number < kKernelCounterNames.size(); number++)
    if (name == kKernelCounterNames[number]) return BuiltinName{Kind::kernel_counter, number};
  if (!name.starts_with("arg")) return std::nullopt;
  const std::optional<uint64_t> number = parse_digits(name.substr(3), 10);
  if (!number || *number > UINT8_MAX) return std::nullopt;
  return BuiltinName{Kind::argument, static_cast<unsigned>(*number)};
}

std::vector<std::string> builtin_names() {
  std::vector<std::string> names(kRegisterNames.begin(), kRegisterNames.end());
  for (const auto& [name, kind] : kNames) names.emplace_back(name);
  names.insert(names.end(), kKernelCounterNames.begin(), kKernelCounterNames.end());
  for (size_t number = 0; number < kArgumentRegisters.size(); number++)
    names.push_back("arg" + std::to_string(number));
  return names;
}

}  // namespace weft::lang
