// The source behind -k, and behind the kernel facts that probes and <weft/kernel.h> read.
#pragma once

#include "kernel/categories.h"
#include "kernel/source.h"

namespace weft::kernel {

// What make_event_source makes. These two are for the main thread.
class CategorySource : public Source {
 public:
  // Those that it can record.
  [[nodiscard]] virtual Categories categories() const = 0;
  virtual Result<void> record_only(Categories wanted) = 0;
};

// With no categories, it only serves the context's views. Without BPF, it falls back to perf events where
// those will do.
Result<std::unique_ptr<Source>> make_event_source(const SourceContext& context, Categories categories);

}  // namespace weft::kernel
