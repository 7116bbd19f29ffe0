// Functions that take locks for their callers, such as std::mutex::lock, and so are never the site.
#pragma once

#include <span>
#include <string_view>

#include "features/locks/lock_area.h"
#include "stacks/images.h"

namespace weft::locks {

// `name` is as the source has it.
bool is_lock_wrapper(std::string_view name);

// Tells the target how to step out of the images' wrappers. Its threads may be searching the table.
void publish_lock_wrappers(std::span<const recording::LoadedImage* const> images,
                           layout::CommonLocks& common);

}  // namespace weft::locks
