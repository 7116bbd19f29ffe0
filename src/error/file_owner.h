#pragma once

#include <sys/types.h>

namespace weft {

struct FileOwner {
  uid_t user = 0;
  gid_t group = 0;  // -1 leaves a file's group as it is
};

// Who is to own the files that weft writes: under sudo the user who ran it, and otherwise weft's own user.
FileOwner owner_of_outputs();

}  // namespace weft
