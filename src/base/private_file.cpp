#include "base/private_file.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "base/replacement_file.h"
#include "error/file_owner.h"

namespace weft {
namespace {

constexpr int kMostLinks = 40;

Error cannot_open(const std::string& path, int cause) {
  return error("file.cannot_open", {{"path", path}, {"errno", Errno{cause}}});
}

std::filesystem::path folder_of(const std::filesystem::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

bool is_in_proc(const std::filesystem::path& folder) {
  struct statfs system {};
  return statfs(folder.c_str(), &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
}

// The kernel's rule for links in a folder such as /tmp, where anyone can plant one.
bool is_strangers_link(const struct stat& link, const std::filesystem::path& folder) {
  constexpr mode_t kShared = S_ISVTX | S_IWOTH;
  struct stat parent {};
  return stat(folder.c_str(), &parent) == 0 && (parent.st_mode & kShared) == kShared &&
         link.st_uid != parent.st_uid && link.st_uid != geteuid() && link.st_uid != owner_of_outputs().user;
}

bool is_private(const struct stat& file) {
  return (file.st_mode & 07777) == 0600 && file.st_uid == owner_of_outputs().user;
}

Result<Descriptor> open_replacement(const std::string& path) {
  ReplacementFile file = WEFT_TRY(ReplacementFile::create(path));
  Descriptor kept = WEFT_TRY(file.duplicate());
  WEFT_TRY(file.commit());
  return kept;
}

}  // namespace

Result<OutputPlace> OutputPlace::find(const std::string& path) {
  std::filesystem::path place = path;
  for (int links = 0; links < kMostLinks; links++) {
    struct stat file {};
    if (lstat(place.c_str(), &file) != 0) {
      if (errno != ENOENT || path.empty()) return cannot_open(path, errno);
      return OutputPlace{place, Kind::vacant};
    }
    if (S_ISREG(file.st_mode)) return OutputPlace{place, file.st_size == 0 ? Kind::empty_file : Kind::file};
    const std::filesystem::path folder = folder_of(place);
    if (!S_ISLNK(file.st_mode) || is_in_proc(folder)) return OutputPlace{place, Kind::stream};
    if (is_strangers_link(file, folder)) return cannot_open(path, EACCES);
    std::error_code failure;
    place = folder / std::filesystem::read_symlink(place, failure);
    if (failure) return cannot_open(path, failure.value());
  }
  return cannot_open(path, ELOOP);
}

Result<Descriptor> open_private_file(const std::string& path, int flags) {
  const OutputPlace place = WEFT_TRY(OutputPlace::find(path));
  if (place.kind == OutputPlace::Kind::stream)
    return Descriptor::open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOCTTY | flags, 0600);
  if (place.kind == OutputPlace::Kind::vacant) {
    Descriptor file = WEFT_TRY(Descriptor::open(place.path, O_WRONLY | O_CREAT | O_EXCL, 0600));
    give_to_owner(file.get());
    return file;
  }

  Descriptor file = WEFT_TRY(Descriptor::open(place.path, O_WRONLY | O_NOFOLLOW));
  struct stat status {};
  if (fstat(file.get(), &status) != 0) return cannot_open(path, errno);
  if (!is_private(status)) {
    // Whoever has it open could read on after a change of mode, so a new file is better.
    if (Result<Descriptor> fresh = open_replacement(place.path)) return fresh;
    if (!give_to_owner(file.get())) return error("file.not_private", {{"path", path}});
  }
  if (ftruncate(file.get(), 0) != 0) return cannot_open(path, errno);
  return file;
}

Result<void> make_private_folder(const std::string& path) {
  std::filesystem::path folder;
  for (const std::filesystem::path& name : std::filesystem::path(path)) {
    folder /= name;
    std::error_code ignored;
    if (std::filesystem::is_directory(folder, ignored)) continue;
    if (mkdir(folder.c_str(), 0700) != 0) {
      const Errno cause{errno == EEXIST ? ENOTDIR : errno};
      return error("export.cannot_make_folder", {{"path", path}, {"errno", cause}});
    }
    const Descriptor made = WEFT_TRY(Descriptor::open(folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW));
    give_to_owner(made.get(), 0700);
  }
  return {};
}

}  // namespace weft
