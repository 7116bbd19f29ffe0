// One HTML file that shows a whole recording, and needs nothing else.
#pragma once

#include <string>

#include "trace/file.h"

namespace weft::outputs {

struct Page {
  std::string html;
  trace::Replay replay;
};

// It may replay the trace twice.
Result<Page> make_page(const trace::Replayer& replay);

}  // namespace weft::outputs
