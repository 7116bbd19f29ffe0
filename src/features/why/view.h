#pragma once

#include "outputs/view.h"

namespace weft::why {

// Failed calls and their causes, as lines, and as a table for the page.
std::unique_ptr<outputs::View> make_view();

}  // namespace weft::why
