// Tells which lines of a function enclose which others, and which of them head loops.
#pragma once

#include "sites/outline.h"

namespace weft::sites {

// From their columns and their steps.
void find_nesting(Outline::Lines& lines);

}  // namespace weft::sites
