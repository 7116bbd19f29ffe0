#include "kernel/probes/sites.h"

#include <algorithm>
#include <set>

#include "base/descriptor.h"
#include "base/names.h"
#include "kernel/probes/system_call_sites.h"

namespace weft::kernel {
namespace {

using lang::Location;
using symbols::CodeSite;
using symbols::Kernel;
using symbols::KernelSite;
using symbols::KernelSymbol;

// Each tracepoint has a function with this before its name.
constexpr std::string_view kTracepointPrefix = "__traceiter_";

// Not the padding before a function, a stub for static calls, or a part that is only jumped to.
bool is_function(const KernelSymbol& symbol) {
  return symbol.is_code && !symbol.name.starts_with("__pfx_") && !symbol.name.starts_with("__cfi_") &&
         !symbol.name.starts_with("__SCT__") && symbol.name.find(".cold") == std::string_view::npos;
}

// The kernel spells a module's dashes as underscores.
std::string module_of(const Location& location) {
  std::string module = location.module;
  std::ranges::replace(module, '-', '_');
  return module;
}

class NameTest {
 public:
  explicit NameTest(const Location& location, const std::string& prefix = "")
      : name_(prefix + location.name),
        module_(module_of(location)),
        is_pattern_(!location.quoted && has_wildcard(name_)) {}

  bool operator()(std::string_view name, std::string_view module) const {
    return (is_pattern_ ? wildcard_matches(name_, name) : name == name_) &&
           (module_.empty() || module == module_);
  }

 private:
  std::string name_;
  std::string module_;
  bool is_pattern_;
};

// By the tracepoint's name. Empty without tracefs.
std::map<std::string, std::string> read_groups() {
  Result<std::string> events = read_file("/sys/kernel/tracing/available_events");
  std::map<std::string, std::string> groups;
  for (std::string_view rest = events ? std::string_view(*events) : ""; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    if (const size_t colon = line.find(':'); colon != std::string_view::npos)
      groups.emplace(line.substr(colon + 1), line.substr(0, colon));
    rest.remove_prefix(std::min(rest.size(), line.size() + 1));
  }
  return groups;
}

Result<void> check_module(const Kernel& kernel, const Location& location) {
  const std::string wanted = module_of(location);
  if (wanted.empty()) return {};
  std::set<std::string_view> modules;
  for (const KernelSymbol& symbol : kernel.symbols()) {
    if (symbol.module == wanted) return {};
    modules.insert(symbol.module);
  }
  NearestNames nearest(wanted);
  for (const std::string_view module : modules) nearest.consider(module);
  return error("kernel.no_such_module", {{"module", location.module}, {"nearest", nearest.names()}});
}

Result<std::vector<KernelSite>> find_functions(const Kernel& kernel, const Location& location) {
  std::vector<KernelSite> sites = match_functions(kernel, location);
  if (sites.empty()) {
    return error("kernel.no_such_function", {{"function", location.name},
                                             {"module", location.module},
                                             {"nearest", nearest_functions(kernel, location.name)}});
  }
  if (location.offset.value_or(0) == 0) return sites;
  for (KernelSite& site : sites) {
    site.offset = *location.offset;
    site.code.kind = CodeSite::Kind::instruction;
    if (kernel.hides_addresses()) continue;
    if (site.offset >= site.size) {
      return error("probe.offset_past_end",
                   {{"function", site.code.function}, {"offset", site.offset}, {"size", site.size}});
    }
    site.code.address = site.code.address + site.offset;
  }
  return sites;
}

Error explain_no_tracepoint(const Kernel& kernel, const Location& location) {
  const std::vector<KernelSite> all = location.is_system_call()
                                          ? system_call_sites()
                                          : match_tracepoints(kernel, {.name = "*", .provider = "*"});
  NearestNames nearest(location.name);
  for (const KernelSite& site : all) nearest.consider(site.code.function);
  std::vector<std::string> names = nearest.names();
  for (std::string& name : names) {
    const auto site = std::ranges::find(all, name, [](const KernelSite& it) { return it.code.function; });
    if (!site->group.empty()) name.insert(0, site->group + ":");
  }
  return error("kernel.no_such_tracepoint",
               {{"name", location.provider + ":" + location.name}, {"nearest", names}});
}

Result<std::vector<KernelSite>> find_tracepoints(const Kernel& kernel, const Location& location) {
  std::vector<KernelSite> sites = match_tracepoints(kernel, location);
  if (sites.empty()) return explain_no_tracepoint(kernel, location);
  const bool group_decides = location.provider != "*" && has_wildcard(location.name.substr(0, 1));
  if (group_decides && sites.front().group.empty())
    return error("kernel.groups_unknown", {{"location", location.text}});
  return sites;
}

}  // namespace

std::vector<KernelSite> match_functions(const Kernel& kernel, const Location& location) {
  const NameTest matches(location);
  std::vector<KernelSite> sites;
  std::map<std::pair<std::string_view, std::string_view>, size_t> first_with_name;
  for (const KernelSymbol& symbol : kernel.symbols()) {
    if (!symbol.is_code || !matches(symbol.name, symbol.module) || !is_function(symbol)) continue;
    if (symbol.address != 0 && !sites.empty() && sites.back().code.address.value == symbol.address) continue;
    const auto [first, is_new] = first_with_name.try_emplace({symbol.module, symbol.name}, sites.size());
    if (!is_new) sites[first->second].is_ambiguous = true;
    if (!is_new && symbol.address == 0) continue;
    sites.push_back(
        {.code = {CodeSite::Kind::function_entry, FileAddress(symbol.address), std::string(symbol.name)},
         .module = std::string(symbol.module),
         .size = kernel.size_of(symbol),
         .is_ambiguous = !is_new});
  }
  return sites;
}

std::vector<KernelSite> match_tracepoints(const Kernel& kernel, const Location& location) {
  const NameTest matches(location);
  if (location.is_system_call()) {
    std::vector<KernelSite> sites = system_call_sites();
    // A call's own name means its entry.
    const NameTest matches_entry(location, "sys_enter_");
    std::erase_if(sites, [&](const KernelSite& it) {
      return !matches(it.code.function, it.module) && !matches_entry(it.code.function, it.module);
    });
    return sites;
  }
  std::map<std::string, std::string> groups = read_groups();
  const bool knows_groups = !groups.empty();
  std::vector<KernelSite> sites;
  for (const KernelSymbol& symbol : kernel.symbols()) {
    if (!symbol.is_code || !symbol.name.starts_with(kTracepointPrefix)) continue;
    const std::string name(symbol.name.substr(kTracepointPrefix.size()));
    if (!matches(name, symbol.module) || name.find('.') != std::string::npos) continue;
    if (knows_groups && !wildcard_matches(location.provider, groups[name])) continue;
    sites.push_back({.code = {.kind = CodeSite::Kind::function_entry, .function = name},
                     .module = std::string(symbol.module),
                     .is_tracepoint = true,
                     .group = groups[name]});
  }
  return sites;
}

Result<std::vector<KernelSite>> find_sites(const Kernel& kernel, const Location& location) {
  WEFT_TRY(check_module(kernel, location));
  return location.kind == Location::Kind::tracepoint ? find_tracepoints(kernel, location)
                                                     : find_functions(kernel, location);
}

bool is_inside_spin_lock(const KernelSite& site) {
  const std::string& name = site.code.function;
  if (site.is_tracepoint) return name.starts_with("contention_") || name.starts_with("lock_");
  return name.find("raw_spin_") != std::string::npos || name.find("queued_spin_") != std::string::npos ||
         name.starts_with("pv_") || name.starts_with("kvm_wait") || name.starts_with("kvm_kick_cpu");
}

std::vector<std::string> nearest_functions(const Kernel& kernel, std::string_view name) {
  NearestNames nearest(name);
  for (const KernelSymbol& symbol : kernel.symbols())
    if (is_function(symbol) && symbol.name != name) nearest.consider(symbol.name);
  return nearest.names();
}

}  // namespace weft::kernel
