// Names what lies at an address in a module's data.
#pragma once

#include <map>
#include <string>

#include "symbols/module.h"
#include "trace/type.h"

namespace weft::symbols {

class DataNames {
 public:
  // The variable that holds `address`, and in it the member or element that is at most `size` bytes large:
  // "table.shards[2].guard", or without debug information "table+0x70". Empty if there is no such variable.
  std::string name(const Image& image, FileAddress address, uint64_t size);

 private:
  std::map<std::pair<const Module*, FileAddress>, trace::TypeRef> types_;
};

}  // namespace weft::symbols
