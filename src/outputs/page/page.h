// One HTML file that shows a whole recording, and needs nothing else.
#pragma once

#include <string>

#include "outputs/view.h"
#include "trace/file.h"

namespace weft::outputs {

struct Page {
  std::string html;
  trace::Replay replay;
};

// The filters choose the slowest calls. What went on inside those is taken from the `whole` trace.
Result<Page> make_page(const trace::Replayer& filtered, const trace::Replayer& whole, ViewMaker make_view);

}  // namespace weft::outputs
