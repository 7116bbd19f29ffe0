// Resolves a path one component at a time, as the kernel did for the target: from its directories, within
// its root and with its credentials. What stops the walk is the cause, if it fits the errno.
#pragma once

#include "features/why/views.h"

namespace weft::why {

struct Path {
  std::string text;
  size_t slot = WEFT_FIRST_FILE;  // where it starts if it is relative
  bool may_be_empty = false;      // and then means that file
};

// The last component of a path.
struct Entry {
  Node parent;
  std::string name;  // empty for the root
  std::string path;
  bool has_trailing_slash = false;
  std::optional<Node> node;

  [[nodiscard]] bool is_plain() const { return !name.empty() && name != "." && name != ".."; }
};

class Walker {
 public:
  Walker(Failure& failure, Views& views) : who(failure.scene.credentials), failure_(failure), views_(views) {}

  // Stops before the last component.
  Result<Entry> to_parent(const Path& path);
  // Sets the entry's node, if it exists.
  Result<void> find(Entry& entry, bool is_last = true);
  Result<Entry> resolve(const Path& path, bool follows_link);
  Result<Node> existing(const Path& path, bool follows_link);
  Result<Node> require_node(const Entry& entry);
  Result<void> require_directory(const Node& node);

  // Each gives a cause only if that fits the errno.
  [[nodiscard]] Result<void> check_access(const Node& file, unsigned wanted) const;
  Result<void> check_writable_mount(const Node& file);
  Result<void> check_executable_mount(const Node& file);
  [[nodiscard]] Result<void> check_not_append_only(const Node& file) const;

  // For a cause that rests on the file's content.
  [[nodiscard]] Result<void> check_is_not_rewritten(const Node& file) const;
  // Adds to the failure's notes the links that led to the cause.
  void note_links();
  [[nodiscard]] Failure& failure() const { return failure_; }
  std::string mount_point_of(const Node& file) { return views_.mount_of(failure_, file).point; }

  weft_credentials who;

 private:
  struct Link {
    Node node;
    std::string target;
  };

  [[nodiscard]] Error blame(int number, Error cause) const;
  Result<Node> root();
  Result<Node> start_of(const Path& path);
  Result<Entry> walk(Node directory, std::string_view text);
  Result<Entry> follow(Entry entry, bool is_last);
  Result<void> check_may_follow(const Entry& entry, bool is_last);
  Result<std::string> read_link(const Entry& entry);
  Result<void> allow_for_changes(Entry& entry, bool is_last);

  Failure& failure_;
  Views& views_;
  std::optional<Node> root_;
  std::string start_;        // of a relative path
  std::vector<Link> links_;  // that are being followed, outermost first
  int links_followed_ = 0;
  std::optional<std::string> changed_path_;  // where what is missing has been deduced
};

// "directory", "socket" and so on.
std::string_view type_name(unsigned mode);

}  // namespace weft::why
