#pragma once

#include <string>

#include "base/descriptor.h"

namespace weft {

// Sets the mode, and makes owner_of_outputs() the owner as far as the file system allows. Says whether the
// mode was set.
bool give_to_owner(int file, unsigned mode = 0600);

// A new file that takes the place of `path` once it is whole. Until then, and after any failure, `path` is
// as it was. A symbolic link there is replaced and never followed, since another user may have made it.
class ReplacementFile {
 public:
  enum class Readers : uint8_t {
    owner,
    as_before,  // the mode of the file that it replaces, or else what the umask allows
  };

  static Result<ReplacementFile> create(const std::string& path, Readers readers = Readers::owner);
  ReplacementFile(ReplacementFile&&) = default;
  ReplacementFile& operator=(ReplacementFile&&) = delete;
  ~ReplacementFile();

  [[nodiscard]] int descriptor() const { return file_.get(); }
  // One that stays open after the commit.
  [[nodiscard]] Result<Descriptor> duplicate() const;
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
