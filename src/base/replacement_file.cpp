#include "base/replacement_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <random>
#include <tuple>

#include "error/file_owner.h"

namespace weft {

bool give_to_owner(int file, unsigned mode) {
  const bool has_mode = fchmod(file, mode) == 0;
  const FileOwner owner = owner_of_outputs();
  std::ignore = fchown(file, owner.user, owner.group);
  return has_mode;
}

Result<ReplacementFile> ReplacementFile::create(const std::string& path, Readers readers) {
  ReplacementFile made(path);
  struct stat old {};
  const bool exists = lstat(path.c_str(), &old) == 0 && !S_ISLNK(old.st_mode);
  if (path.empty() || (exists && !S_ISREG(old.st_mode))) return error("file.not_regular", {{"path", path}});
  if (exists && access(path.c_str(), W_OK) != 0) return made.failure();

  made.temporary_ = std::filesystem::path(path).replace_filename(
      ".weft-" + std::to_string(std::random_device()()) + ".tmp");
  const mode_t usual_mode = exists ? old.st_mode & 0777 : 0666;
  const mode_t mode = readers == Readers::owner ? 0600 : usual_mode;
  made.file_ = Descriptor(open(made.temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  if (!made.file_) return made.failure();
  if (readers == Readers::owner) {
    give_to_owner(made.descriptor());
  } else if (exists) {
    fchmod(made.descriptor(), mode);
  }
  return made;
}

ReplacementFile::~ReplacementFile() {
  if (file_) unlink(temporary_.c_str());
}

Error ReplacementFile::failure() const {
  const Errno cause{errno};
  return error("file.cannot_replace", {{"path", path_}, {"errno", cause}});
}

Result<Descriptor> ReplacementFile::duplicate() const {
  Descriptor copy(fcntl(descriptor(), F_DUPFD_CLOEXEC, 0));
  if (!copy) return failure();
  return copy;
}

Result<void> ReplacementFile::write(ByteView bytes) {
  const Result<void> written = write_all(descriptor(), bytes);
  if (written) return {};
  errno = std::get<Errno>(*written.error().find("errno")).number;
  return failure();
}

Result<void> ReplacementFile::sync() { return fsync(descriptor()) == 0 ? Result<void>() : failure(); }

Result<void> ReplacementFile::commit() {
  if (rename(temporary_.c_str(), path_.c_str()) != 0) return failure();
  const Descriptor closed = std::move(file_);
  return {};
}

}  // namespace weft
