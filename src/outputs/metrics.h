// A recording's totals in Prometheus's text format.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "outputs/view.h"

namespace weft::outputs {

// Writes the file at once, and replaces it at each Interim and at the end. Only the first write can fail:
// later failures go to `notify`.
Result<std::unique_ptr<trace::Sink>> keep_metrics_in(const std::string& path, ViewMaker make_view,
                                                     std::function<void(const Error&)> notify);

}  // namespace weft::outputs
