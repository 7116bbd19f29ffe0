#include "process/spare_code.h"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <ranges>

#include "process/memory.h"
#include "process/proc_files.h"

namespace weft::process {
namespace {

// `up_to_code` are the mappings up to the one in question.
bool ends_in_padding(const SystemCall& call, std::span<const MemoryMap> up_to_code, size_t size) {
  const MemoryMap& code = up_to_code.back();
  const auto start = std::find_if(up_to_code.rbegin(), up_to_code.rend(), [&](const MemoryMap& map) {
    return map.offset == 0 && map.path == code.path;
  });
  if (code.path.empty() || start == up_to_code.rend()) return false;
  const uint64_t base = start->range.begin.value;
  const auto file = call.read<Elf64_Ehdr>(base);
  if (!file || std::memcmp(file->e_ident, ELFMAG, SELFMAG) != 0) return false;

  const uint64_t end = code.offset + code.range.size();
  const auto is_clear_of = [&](uint64_t offset, uint64_t length) {
    return offset >= end || offset + length <= end - size;
  };
  for (uint64_t index = 0; index < file->e_phnum; index++) {
    const auto segment = call.read<Elf64_Phdr>(base + file->e_phoff + index * sizeof(Elf64_Phdr));
    if (!segment || !is_clear_of(segment->p_offset, segment->p_filesz)) return false;
  }
  // A debugger reads the vDSO's section headers from memory.
  return is_clear_of(file->e_shoff, file->e_shnum * sizeof(Elf64_Shdr)) &&
         has_code_at(call, code.range.end.value - size, Bytes(size));
}

std::optional<uint64_t> put_after(const SystemCall& call, std::span<const MemoryMap> up_to_code,
                                  ByteView code) {
  const RuntimeAddress address = up_to_code.back().range.end - code.size();
  if (has_code_at(call, address.value, code)) return address.value;
  if (!ends_in_padding(call, up_to_code, code.size())) return std::nullopt;
  const Result<Memory> memory = Memory::open(call.tid);
  return memory && memory->write(address, code) ? std::optional(address.value) : std::nullopt;
}

}  // namespace

bool has_code_at(const SystemCall& call, uint64_t address, ByteView code) {
  Bytes found(code.size());
  return call.read_bytes(address, found) && std::ranges::equal(found, code);
}

std::optional<uint64_t> put_in_spare_code(const SystemCall& call, uint64_t caller, ByteView code) {
  // The list of mappings can be long, and a transfer can take many steps.
  static std::optional<uint64_t> in_vdso;
  if (in_vdso && has_code_at(call, *in_vdso, code)) return in_vdso;
  const Result<std::vector<MemoryMap>> maps = read_maps(call.tid);
  if (!maps) return std::nullopt;
  const auto put_after_first = [&](auto is_wanted) {
    const auto found = std::ranges::find_if(*maps, is_wanted);
    return found == maps->end() ? std::nullopt : put_after(call, {maps->begin(), found + 1}, code);
  };
  in_vdso = put_after_first([](const MemoryMap& map) { return map.path == "[vdso]"; });
  if (in_vdso) return in_vdso;
  // Any other library could be unloaded while the thread sleeps.
  return put_after_first([&](const MemoryMap& map) { return map.range.contains(RuntimeAddress(caller)); });
}

}  // namespace weft::process
