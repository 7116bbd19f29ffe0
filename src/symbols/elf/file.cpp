#include "symbols/elf/file.h"

#include <gelf.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

namespace weft::symbols {
namespace {

void read_notes(ByteView bytes, uint64_t alignment, std::vector<Note>& notes) {
  ByteReader reader(bytes);
  const auto align = [&] {
    const uint64_t padding = round_up(reader.offset(), alignment == 8 ? 8 : 4) - reader.offset();
    reader.take(std::min<uint64_t>(padding, reader.remaining()));
  };
  while (reader.remaining() >= sizeof(Elf64_Nhdr)) {
    const auto header = reader.read<Elf64_Nhdr>();
    const std::string_view owner = string_at(reader.take(header.n_namesz), 0);
    align();
    const ByteView content = reader.take(header.n_descsz);
    align();
    if (!reader.failed()) notes.push_back({owner, header.n_type, content});
  }
}

}  // namespace

std::string_view string_at(ByteView table, uint64_t offset) {
  if (offset >= table.size()) return {};
  return ByteReader(table.subspan(offset)).c_string();
}

Result<std::unique_ptr<ElfFile>> ElfFile::open(Descriptor file, const std::string& path) {
  std::unique_ptr<ElfFile> elf(new ElfFile(std::move(file), path));
  WEFT_TRY(elf->read_header());
  elf->read_segments();
  elf->read_sections();
  elf->read_dynamic_entries();
  return elf;
}

ElfFile::~ElfFile() { elf_end(handle_); }

Result<void> ElfFile::read_header() {
  struct stat status {};
  elf_version(EV_CURRENT);
  if (fstat(file_.get(), &status) == 0 && S_ISREG(status.st_mode)) {
    handle_ = elf_begin(file_.get(), ELF_C_READ_MMAP, nullptr);
  }
  if (handle_ == nullptr || gelf_getehdr(handle_, &header_) == nullptr) {
    return error("target.not_elf", {{"path", path_}});
  }
  if (gelf_getclass(handle_) != ELFCLASS64 || header_.e_machine != EM_X86_64 ||
      header_.e_ident[EI_DATA] != ELFDATA2LSB) {
    return error("target.not_x86_64", {{"path", path_},
                                       {"bits", gelf_getclass(handle_) == ELFCLASS32 ? 32 : 64},
                                       {"machine", header_.e_machine}});
  }
  mapping_ = WEFT_TRY(Mapping::read_only(file_.get(), static_cast<size_t>(status.st_size)));
  bytes_ = mapping_.bytes();
  return {};
}

void ElfFile::note_read(size_t size) const {
  constexpr size_t kMappedByOneFault = 64 << 10;
  constexpr size_t kMostResident = 8 << 20;
  resident_ += std::max(size, kMappedByOneFault);
  if (std::min(resident_, bytes_.size()) <= kMostResident) return;
  madvise(mapping_.bytes().data(), bytes_.size(), MADV_DONTNEED);
  resident_ = 0;
}

void ElfFile::read_segments() {
  Elf64_Phdr header;
  for (int index = 0; gelf_getphdr(handle_, index, &header) != nullptr; index++) {
    program_headers_.push_back(header);
    const FileAddress begin(header.p_vaddr);
    if (header.p_type != PT_LOAD || begin + header.p_memsz < begin) continue;
    const uint64_t size = std::min(header.p_filesz, header.p_memsz);
    segments_.push_back({.range = {begin, begin + header.p_memsz},
                         .file_offset = header.p_offset,
                         .bytes = slice(bytes_, header.p_offset, size).value_or(ByteView{}),
                         .executable = (header.p_flags & PF_X) != 0,
                         .writable = (header.p_flags & PF_W) != 0});
  }
}

void ElfFile::read_sections() {
  size_t names = 0;
  elf_getshdrstrndx(handle_, &names);
  Elf64_Shdr header;
  for (size_t index = 0; gelf_getshdr(elf_getscn(handle_, index), &header) != nullptr; index++) {
    section_headers_.push_back(header);
    const char* name = elf_strptr(handle_, names, header.sh_name);
    const FileAddress begin(header.sh_addr);
    if (name == nullptr || header.sh_type == SHT_NULL || begin + header.sh_size < begin) continue;
    ((header.sh_flags & SHF_ALLOC) != 0 ? sections_ : unloaded_sections_)
        .push_back({.name = name,
                    .range = {begin, begin + header.sh_size},
                    .bytes = contents(header),
                    .executable = (header.sh_flags & SHF_EXECINSTR) != 0});
  }
  const auto add_code = [&](const auto& areas) {
    for (const auto& area : areas) {
      const uint64_t size = std::min<uint64_t>(area.range.size(), bytes_at(area.range.begin).size());
      if (area.executable && size != 0) code_.push_back({area.range.begin, area.range.begin + size});
    }
  };
  add_code(sections_);
  if (code_.empty()) add_code(segments_);
}

std::string ElfFile::real_path() const {
  std::error_code failure;
  return std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(file_.get()), failure);
}

const Elf64_Phdr* ElfFile::find_program_header(uint32_t type) const {
  const auto found = std::ranges::find(program_headers_, type, &Elf64_Phdr::p_type);
  return found == program_headers_.end() ? nullptr : &*found;
}

ByteView ElfFile::bytes_at(FileAddress address) const {
  for (const Segment& segment : segments_) {
    const uint64_t offset = address - segment.range.begin;
    if (offset < segment.bytes.size()) return segment.bytes.subspan(offset);
  }
  return {};
}

std::optional<FileRange> ElfFile::code_range_at(FileAddress address) const {
  for (const FileRange& range : code_) {
    if (range.contains(address)) return range;
  }
  return std::nullopt;
}

const Section* ElfFile::find_section(std::string_view name) const {
  for (const auto* list : {&sections_, &unloaded_sections_}) {
    for (const Section& section : *list) {
      if (section.name == name) return &section;
    }
  }
  return nullptr;
}

ByteView ElfFile::contents(const Elf64_Shdr& section) const {
  if (section.sh_type == SHT_NOBITS) return {};
  return slice(bytes_, section.sh_offset, section.sh_size).value_or(ByteView{});
}

bool ElfFile::has_dwarf() const {
  const Section* info = find_section(".debug_info");
  if (info == nullptr) info = find_section(".zdebug_info");
  return info != nullptr && !info->bytes.empty();
}

void ElfFile::read_dynamic_entries() {
  const Elf64_Phdr* dynamic = find_program_header(PT_DYNAMIC);
  if (dynamic == nullptr) return;
  ByteReader reader(bytes_at(FileAddress(dynamic->p_vaddr)));
  for (auto entry = reader.read<Elf64_Dyn>(); entry.d_tag != DT_NULL; entry = reader.read<Elf64_Dyn>())
    dynamic_values_.emplace(entry.d_tag, entry.d_un.d_val);
}

std::optional<uint64_t> ElfFile::dynamic_value(int64_t tag) const {
  const auto found = dynamic_values_.find(tag);
  return found != dynamic_values_.end() ? std::optional(found->second) : std::nullopt;
}

ByteView ElfFile::dynamic_table(int64_t tag, int64_t size_tag) const {
  const auto address = dynamic_value(tag);
  if (!address) return {};
  const ByteView bytes = bytes_at(FileAddress(*address));
  if (size_tag == DT_NULL) return bytes;
  return slice(bytes, 0, dynamic_value(size_tag).value_or(0)).value_or(ByteView{});
}

std::vector<Note> ElfFile::notes() const {
  std::vector<Note> notes;
  for (const Elf64_Shdr& section : section_headers_) {
    if (section.sh_type == SHT_NOTE) read_notes(contents(section), section.sh_addralign, notes);
  }
  if (!notes.empty()) return notes;
  for (const Elf64_Phdr& header : program_headers_) {
    if (header.p_type != PT_NOTE) continue;
    read_notes(slice(bytes_, header.p_offset, header.p_filesz).value_or(ByteView{}), header.p_align, notes);
  }
  return notes;
}

ByteView ElfFile::build_id() const {
  for (const Note& note : notes()) {
    if (note.owner == "GNU" && note.type == NT_GNU_BUILD_ID) return note.content;
  }
  return {};
}

}  // namespace weft::symbols
