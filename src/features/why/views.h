// Finds again the directories that a thread had at its call, although it has moved on or ended.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <functional>
#include <map>
#include <memory>

#include "base/descriptor.h"
#include "features/why/failure.h"

namespace weft::why {

// A file that is located and not opened, so that neither a device nor a FIFO notices.
struct Node {
  std::shared_ptr<const Descriptor> handle;
  struct statx facts {};
  std::string path;       // as the target would write it
  bool is_start = false;  // of a relative path, whose components are shown without this one

  // Leaves errno if it fails.
  static std::optional<Node> locate(int directory, const std::string& name, int flags = O_NOFOLLOW);

  [[nodiscard]] unsigned type() const { return facts.stx_mode & S_IFMT; }
  [[nodiscard]] bool has_attribute(uint64_t bit) const { return (facts.stx_attributes & bit) != 0; }
  [[nodiscard]] bool is_same(const Node& other) const;
  // A flag of statvfs.
  [[nodiscard]] bool has_mount_flag(uint64_t flag) const;
  // A path by which weft itself reaches the file.
  [[nodiscard]] std::string own_path() const;
};

struct Mount {
  std::string type;
  std::string point;
};

class Views {
 public:
  // A mount namespace is torn down when its last process ends, unless it is held.
  void hold_namespace(int32_t tid, uint32_t id);
  // Lets go of those whose thread had left by then.
  void release_namespaces(uint64_t examined_until_ns);

  Result<Node> locate(const Failure& failure, size_t slot);
  // Empty if the mount is not in the thread's table.
  const Mount& mount_of(const Failure& failure, const Node& node);
  // Fails where a look would mount something, or wait for a process that may itself be held.
  Result<void> check_is_inert(const Failure& failure, const Node& node);

 private:
  struct HeldNamespace {
    Descriptor handle;
    int32_t tid = 0;
    uint64_t left_ns = UINT64_MAX;
  };

  // Runs `look` in a thread whose root is the top of the failure's mount namespace, if that can be entered.
  void within_namespace(const Failure& failure, const std::function<void()>& look);
  std::optional<Node> locate_by_names(const Failure& failure, size_t slot);
  std::string read_mount_table(const Failure& failure);

  uint32_t own_namespace_ = namespace_of(getpid(), "mnt");
  std::map<uint32_t, HeldNamespace> namespaces_;
  uint64_t next_check_ns_ = 0;
  std::map<std::array<uint64_t, 4>, Mount> mounts_;  // by namespace, id and device
  uint64_t mounts_expire_ns_ = 0;
};

}  // namespace weft::why
