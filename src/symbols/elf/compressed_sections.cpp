#include "symbols/elf/compressed_sections.h"

#include <gelf.h>
#include <libdeflate.h>
#include <sys/mman.h>

#include <memory>

#include "base/bytes.h"

namespace weft::symbols {
namespace {

constexpr uint64_t kBestDeflateRatio = 1032;

std::optional<Mapping> inflated(ByteView stored) {
  const std::optional<Elf64_Chdr> header = read_at<Elf64_Chdr>(stored, 0);
  if (!header || header->ch_type != ELFCOMPRESS_ZLIB || header->ch_size / kBestDeflateRatio > stored.size())
    return std::nullopt;
  Result<Mapping> memory = Mapping::anonymous(header->ch_size);
  const std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)> inflater(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (!memory || !inflater) return std::nullopt;
  const std::span<uint8_t> out = memory->bytes();
  const ByteView in = stored.subspan(sizeof(Elf64_Chdr));
  madvise(out.data(), out.size(), MADV_HUGEPAGE);
  if (libdeflate_zlib_decompress(inflater.get(), in.data(), in.size(), out.data(), out.size(), nullptr) !=
      LIBDEFLATE_SUCCESS) {
    return std::nullopt;
  }
  return std::move(*memory);
}

}  // namespace

std::vector<Mapping> inflate_sections(Elf* file) {
  std::vector<Mapping> contents;
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(file, section)) != nullptr;) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr || header.sh_type != SHT_PROGBITS ||
        (header.sh_flags & (SHF_COMPRESSED | SHF_ALLOC)) != SHF_COMPRESSED) {
      continue;
    }
    // Versions of libdw differ in which of the two they read.
    Elf_Data* raw = elf_rawdata(section, nullptr);
    Elf_Data* converted = elf_getdata(section, nullptr);
    if (raw == nullptr || converted == nullptr) continue;
    std::optional<Mapping> content = inflated({static_cast<const uint8_t*>(raw->d_buf), raw->d_size});
    if (!content) continue;
    header.sh_flags &= ~uint64_t{SHF_COMPRESSED};
    header.sh_size = content->bytes().size();
    if (gelf_update_shdr(section, &header) == 0) continue;
    for (Elf_Data* data : {raw, converted}) {
      data->d_buf = content->bytes().data();
      data->d_size = header.sh_size;
      data->d_type = ELF_T_BYTE;
    }
    contents.push_back(std::move(*content));
  }
  return contents;
}

}  // namespace weft::symbols
