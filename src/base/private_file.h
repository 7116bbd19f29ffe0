// The one way to open a file that will hold a target's data. It has mode 0600, and belongs to
// owner_of_outputs(). A device, a pipe or a descriptor's name such as /dev/stdout is written as it is.
#pragma once

#include <string>

#include "base/descriptor.h"

namespace weft {

// Where a name leads, once the symbolic links at its end have been followed.
struct OutputPlace {
  enum class Kind : uint8_t { vacant, empty_file, file, stream };

  std::string path;
  Kind kind = Kind::vacant;

  static Result<OutputPlace> find(const std::string& path);
};

// For writing, and empty. `flags` are added when a stream is opened.
Result<Descriptor> open_private_file(const std::string& path, int flags = 0);

// With those above it that are missing. A folder that is there is left as it is.
Result<void> make_private_folder(const std::string& path);

}  // namespace weft
