#include "stacks/memory_image.h"

#include <elf.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "process/memory.h"

namespace weft::stacks {
namespace {

using process::MemoryMap;

Result<void> write_image_part(const Descriptor& file, uint64_t offset, ByteView bytes) {
  if (lseek(file.get(), static_cast<off_t>(offset), SEEK_SET) < 0) return system_error("lseek");
  return write_all(file.get(), bytes);
}

// The nearest one at or below `wanted`, since a file can be loaded twice.
const MemoryMap* mapping_of_header(const MemoryMap& wanted, std::span<const MemoryMap> maps) {
  const MemoryMap* found = nullptr;
  for (const MemoryMap& map : maps) {
    const bool is_same_file = map.inode == wanted.inode && map.path == wanted.path;
    if (is_same_file && map.offset == 0 && map.range.begin <= wanted.range.begin) found = &map;
  }
  return found;
}

std::vector<Elf64_Phdr> loaded_segments(const process::Memory& memory, RuntimeAddress start,
                                        const Elf64_Ehdr& header) {
  std::vector<Elf64_Phdr> segments;
  for (size_t index = 0; index < header.e_phnum; index++) {
    const auto segment = memory.read_value<Elf64_Phdr>(start + header.e_phoff + index * sizeof(Elf64_Phdr));
    if (segment && segment->p_type == PT_LOAD) segments.push_back(*segment);
  }
  return segments;
}

// The loader has added the bias to the module's pointers into itself, those of its dynamic table too.
void undo_relocation(std::span<uint8_t> bytes, uint64_t address, RuntimeRange module, LoadBias bias) {
  constexpr size_t kWord = sizeof(uint64_t);
  for (size_t offset = round_up(address, kWord) - address; offset + kWord <= bytes.size(); offset += kWord) {
    const RuntimeAddress pointer(*read_at<uint64_t>(bytes, offset));
    const uint64_t linked = bias.to_file(pointer).value;
    if (module.contains(pointer)) std::memcpy(&bytes[offset], &linked, kWord);
  }
}

// The program headers are the target's to write, so the mappings bound what is read.
uint64_t mapped_size_of(const MemoryMap& wanted, std::span<const MemoryMap> maps) {
  uint64_t size = 0;
  for (const MemoryMap& map : maps) size += map.inode == wanted.inode ? map.range.size() : 0;
  return size;
}

}  // namespace

Result<Descriptor> copy_image_from_memory(pid_t task, const MemoryMap& wanted,
                                          std::span<const MemoryMap> maps) {
  const process::Memory memory = WEFT_TRY(process::Memory::open(task));
  Descriptor copy(memfd_create("image", MFD_CLOEXEC));
  if (!copy) return system_error("memfd_create");
  // The vDSO is mapped whole, with its sections.
  if (wanted.inode == 0) {
    WEFT_TRY(write_all(copy.get(), WEFT_TRY(memory.read(wanted.range.begin, wanted.range.size()))));
    return copy;
  }

  const Error not_elf = error("target.not_elf", {{"path", wanted.path}});
  const MemoryMap* first = mapping_of_header(wanted, maps);
  std::optional<Elf64_Ehdr> header =
      first != nullptr ? memory.read_value<Elf64_Ehdr>(first->range.begin) : std::nullopt;
  if (!header || std::memcmp(header->e_ident, ELFMAG, SELFMAG) != 0) return not_elf;
  const std::vector<Elf64_Phdr> segments = loaded_segments(memory, first->range.begin, *header);
  if (segments.empty()) return not_elf;
  const LoadBias bias{first->range.begin.value - (segments.front().p_vaddr - segments.front().p_offset)};
  const RuntimeRange extent{first->range.begin,
                            bias.to_runtime(FileAddress(segments.back().p_vaddr + segments.back().p_memsz))};

  uint64_t room = mapped_size_of(wanted, maps);
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_filesz > room) return not_elf;
    room -= segment.p_filesz;
    Bytes bytes = WEFT_TRY(memory.read(bias.to_runtime(FileAddress(segment.p_vaddr)), segment.p_filesz));
    if ((segment.p_flags & PF_W) != 0) undo_relocation(bytes, segment.p_vaddr, extent, bias);
    WEFT_TRY(write_image_part(copy, segment.p_offset, bytes));
  }
  // The section headers are not loaded.
  header->e_shoff = header->e_shnum = header->e_shstrndx = 0;
  WEFT_TRY(write_image_part(copy, 0, bytes_of(*header)));
  return copy;
}

}  // namespace weft::stacks
