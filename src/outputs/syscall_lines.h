// System calls and their totals, as whole lines of text or JSON.
#pragma once

#include <string>

#include "analysis/syscall_totals.h"
#include "analysis/timeline.h"
#include "outputs/printers.h"

namespace weft::outputs {

// "ENOENT (No such file or directory)"
std::string failure_text(int number);

class SyscallLines {
 public:
  SyscallLines(Format format, bool colour) : format_(format), colour_(colour) {}

  void start(const trace::Run& run) { start_ns_ = run.start.nanoseconds; }
  // The event's schema is syscalls::call_schema().
  void append_call(std::string& out, const trace::Schema& schema, const analysis::Event& event);
  void append_totals(std::string& out) const;
  void reset_totals() { totals_ = {}; }

 private:
  void append_text(std::string& out, const syscalls::Call& call, const analysis::Event& event);
  void append_painted(std::string& out, std::string_view colour, std::string_view text) const;

  Format format_;
  bool colour_;
  uint64_t start_ns_ = 0;
  bool has_listed_ = false;
  analysis::SyscallTotals totals_;
};

}  // namespace weft::outputs
