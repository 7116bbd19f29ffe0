// Running out of file descriptors, which libraries and optional steps would pass off as something else.
#pragma once

#include <cstddef>
#include <optional>

#include "error/result.h"

namespace weft {

[[nodiscard]] bool is_descriptor_shortage(Errno cause);
// Gives `system.out_of_descriptors`, and remembers it.
Error note_descriptor_shortage(Errno cause);
// If this process has run out at some time.
std::optional<Error> earlier_descriptor_shortage();

// Fails unless that many more can be opened.
Result<void> check_spare_descriptors(size_t count);

}  // namespace weft
