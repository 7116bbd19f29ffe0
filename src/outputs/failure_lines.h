// Failed calls and their causes, as whole lines of text or JSON.
#pragma once

#include <string>

#include "analysis/timeline.h"
#include "outputs/printers.h"
#include "syscalls/failure_record.h"

namespace weft::outputs {

class FailureLines {
 public:
  FailureLines(Format format, bool colour) : format_(format), colour_(colour) {}

  void start(const trace::Run& run) { start_ns_ = run.start.nanoseconds; }
  // The event's schema is syscalls::failure_schema().
  void append_failure(std::string& out, const analysis::Event& event);

 private:
  void append_json(std::string& out, const syscalls::FailedCall& failed, const analysis::Event& event) const;
  void append_text(std::string& out, const syscalls::FailedCall& failed, const analysis::Event& event) const;
  void append_cause(std::string& out, const Error& cause) const;
  [[nodiscard]] std::string painted(std::string_view colour, std::string_view text) const;

  Format format_;
  bool colour_;
  uint64_t start_ns_ = 0;
  uint64_t failures_ = 0;
};

}  // namespace weft::outputs
