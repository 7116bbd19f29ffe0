#pragma once

#include "outputs/metric_page.h"
#include "trace/items.h"

namespace weft::outputs {

// Locks without names are one series for their site, and so are the locks of several processes.
void add_lock_metrics(MetricPage& page, const MetricLabels& labels, const trace::LockTable& table);

}  // namespace weft::outputs
