// A recording as text or as JSON Lines.
#pragma once

#include "outputs/view.h"

namespace weft::outputs {

struct PrintOptions {
  Format format = Format::text;
  int results = 1;  // a descriptor, for events and tables, and for the closing summary as JSON
  int notices = 2;  // for the closing summary as text
  // False when the results go to a trace file: then only the closing summary is printed.
  bool print_results = true;
  bool print_events = true;  // without them, the results are the totals
  ViewMaker make_view = nullptr;
  TextSettings text;
};

// Prints events in timeline order as watermarks allow, and flushes at each watermark.
std::unique_ptr<trace::Sink> make_printer(const PrintOptions& options);

}  // namespace weft::outputs
