#include "symbols/elf/compressed_sections.h"

#include <gelf.h>
#include <libdeflate.h>
#include <sys/mman.h>
#include <zstd.h>

#include <memory>

#include "base/bytes.h"

namespace weft::symbols {
namespace {

constexpr uint64_t kBestDeflateRatio = 1032;

constexpr uint64_t kBestZstdRatio = 32'768;
constexpr uint32_t kZstd = 2;  // ELFCOMPRESS_ZSTD, which older headers lack

bool inflate(ByteView in, std::span<uint8_t> out) {
  const std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)> inflater(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  return inflater && libdeflate_zlib_decompress(inflater.get(), in.data(), in.size(), out.data(), out.size(),
                                                nullptr) == LIBDEFLATE_SUCCESS;
}

std::optional<Mapping> inflated(ByteView stored) {
  const std::optional<Elf64_Chdr> header = read_at<Elf64_Chdr>(stored, 0);
  const bool is_zstd = header && header->ch_type == kZstd;
  if (!header || (!is_zstd && header->ch_type != ELFCOMPRESS_ZLIB) ||
      header->ch_size / (is_zstd ? kBestZstdRatio : kBestDeflateRatio) > stored.size())
    return std::nullopt;
  Result<Mapping> memory = Mapping::anonymous(header->ch_size);
  if (!memory) return std::nullopt;
  const std::span<uint8_t> out = memory->bytes();
  const ByteView in = stored.subspan(sizeof(Elf64_Chdr));
  madvise(out.data(), out.size(), MADV_HUGEPAGE);
  const bool is_whole = is_zstd ? ZSTD_decompress(out.data(), out.size(), in.data(), in.size()) == out.size()
                                : inflate(in, out);
  return is_whole ? std::optional(std::move(*memory)) : std::nullopt;
}

}  // namespace

bool replace_contents(Elf_Scn* section, std::span<uint8_t> contents) {
  // Versions of libdw differ in which of the two they read.
  Elf_Data* raw = elf_rawdata(section, nullptr);
  Elf_Data* converted = elf_getdata(section, nullptr);
  GElf_Shdr header;
  if (raw == nullptr || converted == nullptr || gelf_getshdr(section, &header) == nullptr) return false;
  header.sh_flags &= ~uint64_t{SHF_COMPRESSED};
  header.sh_size = contents.size();
  if (gelf_update_shdr(section, &header) == 0) return false;
  for (Elf_Data* data : {raw, converted}) {
    data->d_buf = contents.data();
    data->d_size = contents.size();
    data->d_type = ELF_T_BYTE;
  }
  return true;
}

std::vector<Mapping> inflate_sections(Elf* file) {
  std::vector<Mapping> contents;
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(file, section)) != nullptr;) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr || header.sh_type != SHT_PROGBITS ||
        (header.sh_flags & (SHF_COMPRESSED | SHF_ALLOC)) != SHF_COMPRESSED) {
      continue;
    }
    const Elf_Data* raw = elf_rawdata(section, nullptr);
    std::optional<Mapping> content =
        raw != nullptr ? inflated({static_cast<const uint8_t*>(raw->d_buf), raw->d_size}) : std::nullopt;
    if (!content || !replace_contents(section, content->bytes())) continue;
    contents.push_back(std::move(*content));
  }
  return contents;
}

}  // namespace weft::symbols
