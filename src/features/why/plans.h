#pragma once

#include <memory>

#include "capture/bpf/failure_report.h"

namespace weft::why {

// What to take from each call that fails, and which calls matter when they succeed.
std::shared_ptr<const weft_failure_plans> plan_failures(bool wants_routine);

}  // namespace weft::why
