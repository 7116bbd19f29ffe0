// Finds what a watchpoint watches.
#include <bit>

#include "lang/availability.h"
#include "lang/interpreter.h"
#include "lang/syntax.h"
#include "process/proc_files.h"
#include "recording/probe_placer.h"

namespace weft::recording {
namespace {

Result<RuntimeAddress> address_of(const lang::Watched& watched, const process::Memory& memory,
                                  const std::string& location) {
  ir::Machine machine;
  machine.read_byte = [&](uint64_t address) { return memory.read_value<uint8_t>(RuntimeAddress(address)); };
  ir::interpret(watched.program, machine);
  const RuntimeAddress address(machine.locals[0]);
  const uint64_t size = watched.type->size;
  if (size > sizeof(uint64_t) || !std::has_single_bit(size))
    return error("watch.bad_size", {{"location", location}, {"size", size}});
  if (!memory.read_value<uint8_t>(address)) return error("watch.no_address", {{"location", location}});
  if (address.value % size != 0) return error("watch.not_aligned", {{"location", location}, {"size", size}});
  return address;
}

}  // namespace

Result<void> ProbePlacer::bind_watch(uint32_t id, Occasion occasion, bool must_match) {
  const lang::Probe& probe = context_.probes[id];
  const std::vector<symbols::Image> process = all_images();
  const LoadedImage& executable = images_->front().loaded();
  const symbols::CodeSite site{.kind = symbols::CodeSite::Kind::instruction,
                               .address = executable.module().entry_point()};
  const std::unique_ptr<symbols::Scope> scope =
      symbols::scope_at(executable.image, site, process, context_.options.type_files);
  lang::SiteContext place{scope.get(), &site, executable.image.bias.to_runtime(site.address)};
  place.is_global = executable.module().has_debug_information();
  const Result<lang::Watched> watched = context_.probes.compiler().find_watched(probe, place);
  // A later library, or another process, may have it.
  if (!watched)
    return !must_match && lang::is_unknown_name(watched.error()) ? Result<void>() : watched.error();
  in_executable_.insert(id);
  if (occasion.is_forked) return {};

  process::Memory memory = WEFT_TRY(process::Memory::open(process::live_thread_of(pid_)));
  const RuntimeAddress address = WEFT_TRY(address_of(*watched, memory, probe.location.text));
  place.watched_type = watched->type;
  lang::CompiledProbe compiled = WEFT_TRY(context_.probes.compiler().compile(id, {&place, 1}));
  WEFT_TRY(context_.watches.add({.probe = id,
                                 .location = probe.location.text,
                                 .pid = pid_,
                                 .address = address,
                                 .size = static_cast<uint8_t>(watched->type->size),
                                 .spaces = spaces_},
                                std::move(compiled)));
  context_.coverage.cover(id, {.function = std::string(lang::trim(probe.location.name)),
                               .address = FileAddress(address.value),
                               .method = trace::Method::watchpoint});
  return {};
}

}  // namespace weft::recording
