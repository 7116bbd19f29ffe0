// The words and the UUID of every error.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "error/error.h"

namespace weft {

struct CatalogueEntry {
  std::string_view uuid;
  std::string_view name;
  // Sentences, one a line, with `{field}` placeholders: the cause first, then the next step. A sentence
  // that names an absent or empty field is left out.
  std::string_view words;
};

std::span<const CatalogueEntry> catalogue();
const CatalogueEntry* find_in_catalogue(std::string_view name);

// One line. Fields are copied as they are, so escape it for where it goes.
std::string message_of(const Error& failure);

}  // namespace weft
