// Results and errors as text or as JSON Lines.
#pragma once

#include <memory>
#include <string>

#include "trace/items.h"

namespace weft::outputs {

enum class Format : uint8_t { text, json };

struct PrintOptions {
  Format format = Format::text;
  int results = 1;  // a descriptor, for events and aggregations, and for JSON's `probe` lines
  int notices = 2;  // for the closing summary as text
  // False when the results go to a trace file: then only the closing summary is printed.
  bool print_results = true;
  bool print_events = true;  // without them, the results are the totals
};

// Prints events in timeline order as watermarks allow, and flushes at each watermark.
std::unique_ptr<trace::Sink> make_printer(const PrintOptions& options);

enum class Severity : uint8_t { error, notice };

// Whole lines, safe for a terminal: "weft: ..." with a caret under an excerpt, or one JSON line.
std::string format_error(const Error& failure, Format format, Severity severity = Severity::error);

}  // namespace weft::outputs
