// The headers of one x86-64 ELF file: segments, sections, notes and the dynamic table.
#pragma once

#include <elf.h>

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/mapping.h"
#include "symbols/module.h"

struct Elf;

namespace weft::symbols {

struct Note {
  std::string_view owner;
  uint32_t type = 0;
  ByteView content;
};

// The string that starts at `offset`; empty if there is none.
std::string_view string_at(ByteView table, uint64_t offset);

class ElfFile {
 public:
  static Result<std::unique_ptr<ElfFile>> open(Descriptor file, const std::string& path);
  ElfFile(const ElfFile&) = delete;
  ~ElfFile();

  [[nodiscard]] Elf* handle() const { return handle_; }
  [[nodiscard]] const std::string& path() const { return path_; }
  // Where the descriptor leads, with symbolic links followed.
  [[nodiscard]] std::string real_path() const;
  [[nodiscard]] ByteView bytes() const { return bytes_; }
  [[nodiscard]] Result<Mapping> private_copy() const {
    return Mapping::copy_on_write(file_.get(), bytes_.size());
  }
  // As Module::note_read.
  void note_read(size_t size) const;
  [[nodiscard]] const Elf64_Ehdr& header() const { return header_; }

  [[nodiscard]] const std::vector<Segment>& segments() const { return segments_; }
  [[nodiscard]] const Elf64_Phdr* find_program_header(uint32_t type) const;
  [[nodiscard]] ByteView bytes_at(FileAddress address) const;
  // The executable section, or without sections the segment, that holds the address.
  [[nodiscard]] std::optional<FileRange> code_range_at(FileAddress address) const;
  [[nodiscard]] bool is_code(FileAddress address) const { return code_range_at(address).has_value(); }

  // Those that are loaded.
  [[nodiscard]] const std::vector<Section>& sections() const { return sections_; }
  [[nodiscard]] const Section* find_section(std::string_view name) const;
  [[nodiscard]] const std::vector<Elf64_Shdr>& section_headers() const { return section_headers_; }
  [[nodiscard]] ByteView contents(const Elf64_Shdr& section) const;
  [[nodiscard]] bool has_dwarf() const;

  [[nodiscard]] std::optional<uint64_t> dynamic_value(int64_t tag) const;
  // The bytes that the entry `tag` points to, cut to the size in the entry `size_tag` if one is named.
  [[nodiscard]] ByteView dynamic_table(int64_t tag, int64_t size_tag = DT_NULL) const;
  [[nodiscard]] std::vector<Note> notes() const;
  [[nodiscard]] ByteView build_id() const;

 private:
  ElfFile(Descriptor file, std::string path) : file_(std::move(file)), path_(std::move(path)) {}
  Result<void> read_header();
  void read_segments();
  void read_sections();
  void read_dynamic_entries();

  Descriptor file_;
  std::string path_;
  Elf* handle_ = nullptr;
  Mapping mapping_;  // apart from libelf's, which may be a copy and so cannot be dropped
  ByteView bytes_;
  mutable size_t resident_ = 0;  // at most, of what was noted
  Elf64_Ehdr header_{};
  std::vector<Elf64_Phdr> program_headers_;
  std::vector<Elf64_Shdr> section_headers_;
  std::vector<Segment> segments_;
  std::vector<Section> sections_;
  std::vector<Section> unloaded_sections_;
  std::vector<FileRange> code_;
  std::map<int64_t, uint64_t> dynamic_values_;
};

}  // namespace weft::symbols
