// The values of --entry.
#pragma once

#include <optional>
#include <string_view>

#include "patch/entry.h"

namespace weft::cli {

inline std::optional<patch::Entry> entry_named(std::string_view name) {
  if (name == "jump") return patch::Entry::jump;
  if (name == "any" || name == "auto") return patch::Entry::any;
  if (name == "trap") return patch::Entry::trap;
  return std::nullopt;
}

}  // namespace weft::cli
