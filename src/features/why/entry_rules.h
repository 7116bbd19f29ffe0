// The rules for calls that add, remove or move a name in a directory.
#pragma once

#include "features/why/walker.h"

namespace weft::why {

Result<void> examine_creation(Walker& walker, const Path& path, bool is_directory);
Result<void> examine_removal(Walker& walker, const Path& path, bool as_directory);
Result<void> examine_rename(Walker& walker, const Path& old_path, const Path& new_path);
Result<void> examine_link(Walker& walker, const Path& old_path, const Path& new_path);
Result<void> check_may_create(Walker& walker, const Node& directory);

Error is_a_directory(const Node& node);
Error already_exists(const Node& node);

}  // namespace weft::why
