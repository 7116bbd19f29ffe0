// The USDT sites that a module's notes describe.
#include "base/names.h"
#include "symbols/function_names.h"
#include "symbols/module_state.h"
#include "symbols/tracepoint.h"

namespace weft::symbols {
namespace {

constexpr uint32_t kUsdtNote = 3;

std::string_view without_span_end(std::string_view name) {
  return name.substr(0, name.size() - (name.ends_with(kSpanEndSuffix) ? kSpanEndSuffix.size() : 0));
}

bool ends_span(const CodeSite& site) {
  return site.tracepoint && site.tracepoint->kind == StaticTracepoint::Kind::span_end;
}

void describe_tracepoint(UsdtProbe& probe, StaticTracepoint tracepoint) {
  const bool is_end = tracepoint.kind == StaticTracepoint::Kind::span_end;
  tracepoint.name = probe.provider + ":" + std::string(is_end ? without_span_end(probe.name) : probe.name);
  probe.site.file = tracepoint.file;
  probe.site.line = tracepoint.line;
  // Its code is in no function.
  if (is_end) probe.site.function.clear();
  probe.site.tracepoint = std::make_shared<const StaticTracepoint>(std::move(tracepoint));
}

// The end of a span whose begin is not asked for is an event like any other.
void detach_from_span(UsdtProbe& probe) {
  StaticTracepoint alone = *probe.site.tracepoint;
  alone.kind = StaticTracepoint::Kind::event;
  describe_tracepoint(probe, std::move(alone));
}

}  // namespace

std::vector<UsdtProbe> Module::usdt_probes() const {
  const Section* base = find_section(".stapsdt.base");
  std::vector<UsdtProbe> probes;
  const std::map<FileAddress, StaticTracepoint> tracepoints = read_tracepoints(*this);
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
    probe.site.usdt_name = probe.provider + ":" + probe.name;
    if (semaphore.value != 0) probe.site.usdt_semaphore = semaphore + shift;
    if (const CodeUnit* unit = code_unit_at(probe.site.address))
      probe.site.function = source_name(unit->name);
    if (const auto tracepoint = tracepoints.find(address); tracepoint != tracepoints.end()) {
      if (!has_tracepoint_code(*this, probe.site.address)) continue;
      describe_tracepoint(probe, tracepoint->second);
    }
    probes.push_back(std::move(probe));
  }
  return probes;
}

std::vector<CodeSite> Module::find_usdt(std::string_view provider, std::string_view name) const {
  std::vector<CodeSite> sites;
  for (UsdtProbe& probe : usdt_probes()) {
    if (!wildcard_matches(provider, probe.provider)) continue;
    if (!ends_span(probe.site) || !wildcard_matches(name, without_span_end(probe.name))) {
      if (!wildcard_matches(name, probe.name)) continue;
      if (ends_span(probe.site)) detach_from_span(probe);
    }
    sites.push_back(std::move(probe.site));
  }
  return sites;
}

}  // namespace weft::symbols
