#include "lang/builtin_names.h"

#include "base/registers.h"
#include "lang/literals.h"

namespace weft::lang {
namespace {

using NameKind = BuiltinName::Kind;

constexpr std::pair<std::string_view, NameKind> kNames[] = {
    {"rip", NameKind::rip},           {"eflags", NameKind::eflags}, {"retval", NameKind::retval},
    {"duration", NameKind::duration}, {"args", NameKind::args},     {"locals", NameKind::locals},
    {"regs", NameKind::regs},         {"stack", NameKind::stack},   {"caller", NameKind::caller},
    {"pid", NameKind::pid},           {"tid", NameKind::tid},       {"cpu", NameKind::cpu},
    {"errno", NameKind::error_number}};
// In the order of ir::KernelCounter.
constexpr std::array<std::string_view, 4> kKernelCounterNames = {"offcpu", "switches", "faults", "syscalls"};

}  // namespace

std::optional<BuiltinName> find_builtin(std::string_view name) {
  for (const auto& [known, kind] : kNames)
    if (name == known) return BuiltinName{kind};
  for (unsigned number = 0; number < kRegisterNames.size(); number++)
    if (name == kRegisterNames[number]) return BuiltinName{NameKind::reg, number};
  for (unsigned number = 0; number < kKernelCounterNames.size(); number++)
    if (name == kKernelCounterNames[number]) return BuiltinName{NameKind::kernel_counter, number};
  if (!name.starts_with("arg")) return std::nullopt;
  const std::optional<uint64_t> number = parse_digits(name.substr(3), 10);
  if (!number || *number > UINT8_MAX) return std::nullopt;
  return BuiltinName{NameKind::argument, static_cast<unsigned>(*number)};
}

bool is_fallback_name(std::string_view name, Realm realm) {
  return name == "now" || name == "comm" || (realm == Realm::watch && (name == "old" || name == "new"));
}

std::vector<std::string> builtin_names() {
  std::vector<std::string> names(kRegisterNames.begin(), kRegisterNames.end());
  for (const auto& [name, kind] : kNames) names.emplace_back(name);
  names.insert(names.end(), {"now", "comm"});
  names.insert(names.end(), kKernelCounterNames.begin(), kKernelCounterNames.end());
  for (size_t number = 0; number < kArgumentRegisters.size(); number++)
    names.push_back("arg" + std::to_string(number));
  return names;
}

}  // namespace weft::lang
