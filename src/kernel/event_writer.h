// Turns the values of kernel events into records, and knows what their fields are called.
#pragma once

#include "kernel/categories.h"
#include "kernel/source.h"

namespace weft::kernel {

// An enumeration of the kernel's combinations of its LCB_F_ flags.
trace::TypeRef lock_kind_type();

class EventWriter {
 public:
  // Perf events tell less than BPF does, and their schemas leave that out.
  enum class Origin : uint8_t { bpf, perf };

  EventWriter(const SourceContext& context, Categories categories, Origin origin);

  // Before the first write; further calls do nothing.
  void define_schemas(SourceOutput& output);
  void write(SourceOutput& output, const weft_cell& event) const;
  // With its events counted, and no losses yet.
  [[nodiscard]] trace::KernelTotals totals_of(size_t category, const SourceTotals& totals) const;

 private:
  struct Form {
    weft_category category = WEFT_CATEGORY_COUNT;
    trace::Schema schema;
  };

  std::array<Form, WEFT_FORM_COUNT> forms_;
  Origin origin_;
  bool is_defined_ = false;
};

}  // namespace weft::kernel
