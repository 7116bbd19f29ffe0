// Changes as text and as JSON Lines.
#pragma once

#include "features/diff/changes.h"

namespace weft::diff {

// Only those of the main measure.
void append_change_text(std::string& out, std::span<const Change> changes, size_t most);
void append_change_json(std::string& out, std::span<const Change> changes);

}  // namespace weft::diff
