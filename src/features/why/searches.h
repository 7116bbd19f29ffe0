// Knows the missing files that are only steps of a search.
#pragma once

#include <unordered_map>

#include "features/why/views.h"

namespace weft::why {

class Searches {
 public:
  Searches();

  // By the path alone.
  weft_routine routine_of(const Failure& failure);
  // These two take weft's own PATH for the target's.
  [[nodiscard]] bool is_in_command_path(const Failure& failure) const;
  // Of a command that is nowhere, the first miss is no mere step.
  bool is_step_to_command(Failure& failure, Views& views);

 private:
  std::vector<std::string> command_path_;
  std::pair<int32_t, std::string> unfound_command_;               // the thread, and the name
  std::unordered_map<int32_t, std::string> library_directories_;  // by thread: where it last missed a library
};

}  // namespace weft::why
