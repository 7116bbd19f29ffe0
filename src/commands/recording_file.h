#pragma once

#include <optional>
#include <string>

#include "base/replacement_file.h"

namespace weft::cli {

// The file of `-o`. What is there stays until the new recording has started, and then becomes FILE.old.
// A flight recording that had that name becomes FILE.old.N, where the highest N is the latest.
class RecordingFile {
 public:
  Result<Descriptor> open(const std::string& path);
  Result<void> take_its_place();

 private:
  std::string place_;
  std::optional<ReplacementFile> waiting_;
};

}  // namespace weft::cli
