// `weft locks`: how long each lock is held and waited for, by the site that takes it.
#pragma once

#include "recording/options.h"

namespace weft::locks {

// The locks of the C library.
void add_user_locks(recording::Options& options);
void add_kernel_locks(recording::Options& options);

}  // namespace weft::locks
