#pragma once

#include <elfutils/libdw.h>

#include "base/bytes.h"

namespace weft::symbols {

// The decompressed sections of one file that are decoded here: libdw gives no views of lines or locations,
// and drops a whole location list for one operation that it does not know.
struct DwarfSections {
  explicit DwarfSections(Dwarf* dwarf);

  ByteView info;
  ByteView line;
  ByteView line_strings;
  ByteView strings;
  ByteView addresses;
  ByteView locations;       // before version 5
  ByteView location_lists;  // since
  bool is_package = false;  // a .dwp file
};

}  // namespace weft::symbols
