// The USDT sites that a module's notes describe.
#include "base/names.h"
#include "symbols/function_names.h"
#include "symbols/module_state.h"

namespace weft::symbols {
namespace {

constexpr uint32_t kUsdtNote = 3;

}  // namespace

std::vector<UsdtProbe> Module::usdt_probes() const {
  const Section* base = find_section(".stapsdt.base");
  std::vector<UsdtProbe> probes;
  for (const Note& note : state_->file().notes()) {
    if (note.owner != "stapsdt" || note.type != kUsdtNote) continue;
    ByteReader reader(note.content);
    const FileAddress address(reader.read<uint64_t>());
    const FileAddress linked_base(reader.read<uint64_t>());
    const FileAddress semaphore(reader.read<uint64_t>());
    // Prelinking moves the code and that section, but leaves the notes as they were.
    const uint64_t shift = base != nullptr && linked_base.value != 0 ? base->range.begin - linked_base : 0;
    UsdtProbe probe{std::string(reader.c_string()),
                    std::string(reader.c_string()),
                    {.kind = CodeSite::Kind::usdt,
                     .address = address + shift,
                     .usdt_arguments = std::string(reader.c_string())}};
    if (reader.failed() || address.value == 0 || !state_->file().is_code(probe.site.address)) continue;
    if (semaphore.value != 0) probe.site.usdt_semaphore = semaphore + shift;
    if (const CodeUnit* unit = code_unit_at(probe.site.address))
      probe.site.function = source_name(unit->name);
    probes.push_back(std::move(probe));
  }
  return probes;
}

std::vector<CodeSite> Module::find_usdt(std::string_view provider, std::string_view name) const {
  std::vector<CodeSite> sites;
  for (UsdtProbe& probe : usdt_probes()) {
    if (wildcard_matches(provider, probe.provider) && wildcard_matches(name, probe.name)) {
      sites.push_back(std::move(probe.site));
    }
  }
  return sites;
}

}  // namespace weft::symbols
