#include "symbols/dwarf/sections.h"

#include <gelf.h>

namespace weft::symbols {
namespace {

// Where libdw has already decompressed it, in place.
ByteView find_section(Elf* file, std::string_view wanted) {
  size_t names = 0;
  elf_getshdrstrndx(file, &names);
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(file, section)) != nullptr;) {
    GElf_Shdr header;
    const char* raw_name = gelf_getshdr(section, &header) ? elf_strptr(file, names, header.sh_name) : nullptr;
    std::string_view name = raw_name != nullptr ? raw_name : "";
    if (!name.starts_with(".debug_") && !name.starts_with(".zdebug_")) continue;
    if (name.ends_with(".dwo")) name.remove_suffix(4);
    if (name.substr(name.find('_') + 1) != wanted || (header.sh_flags & SHF_COMPRESSED) != 0) continue;
    const Elf_Data* data = elf_getdata(section, nullptr);
    if (data != nullptr && data->d_buf != nullptr)
      return {static_cast<const uint8_t*>(data->d_buf), data->d_size};
  }
  return {};
}

}  // namespace

DwarfSections::DwarfSections(Dwarf* dwarf) {
  Elf* file = dwarf_getelf(dwarf);
  info = find_section(file, "info");
  line = find_section(file, "line");
  line_strings = find_section(file, "line_str");
  strings = find_section(file, "str");
  addresses = find_section(file, "addr");
  locations = find_section(file, "loc");
  location_lists = find_section(file, "loclists");
  is_package = !find_section(file, "cu_index").empty();
}

}  // namespace weft::symbols
