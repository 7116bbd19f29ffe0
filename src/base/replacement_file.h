#pragma once

#include <string>

#include "base/descriptor.h"

namespace weft {

// A new file that takes the place of `path` once it is whole. Until then, and after any failure, `path` is
// as it was. A symbolic link there is replaced and never followed, since another user may have made it.
class ReplacementFile {
 public:
  static Result<ReplacementFile> create(const std::string& path);
  ReplacementFile(ReplacementFile&&) = default;
  ReplacementFile& operator=(ReplacementFile&&) = delete;
  ~ReplacementFile();

  [[nodiscard]] int descriptor() const { return file_.get(); }
  Result<void> write(ByteView bytes);
  // Waits until it is on the disk, which may only then turn out to be full.
  Result<void> sync();
  Result<void> commit();

 private:
  explicit ReplacementFile(std::string path) : path_(std::move(path)) {}

  [[nodiscard]] Error failure() const;

  std::string path_;
  std::string temporary_;
  Descriptor file_;
};

}  // namespace weft
