// The kernel's checks of a file's owner, mode and ACL, made with the target's credentials.
#pragma once

#include "features/why/views.h"

namespace weft::why {

bool is_in_group(const weft_credentials& who, uint32_t group);
// A capability counts only for files whose owner and group exist in its user namespace.
bool has_capability_over(const weft_credentials& who, const Node& file, int capability);
bool acts_as_owner(const weft_credentials& who, const Node& file);

// `wanted` has R_OK, W_OK and X_OK. Gives the cause of an EACCES, if the file would give one.
std::optional<Error> find_denial(const weft_credentials& who, const Node& file, unsigned wanted);

}  // namespace weft::why
