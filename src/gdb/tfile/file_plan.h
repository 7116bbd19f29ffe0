// How the events of a recording become GDB's tracepoints and frames.
#pragma once

#include <bitset>
#include <map>

#include "analysis/timeline.h"
#include "gdb/tracing/trace_frame.h"

namespace weft::gdb {

// GDB does not relocate a trace file's executable, so its addresses are given as they were linked.
class FilePlan {
 public:
  // False if the schema's events cannot be frames. It outlives the plan.
  bool add(const trace::Schema& schema, uint64_t events);

  // These are for after the last add().
  [[nodiscard]] TraceFileHeader header() const;
  void append_frame(Bytes& file, const analysis::Event& event) const;
  // Whether some frames have registers that they did not collect.
  [[nodiscard]] bool has_filler() const;

  [[nodiscard]] uint64_t frame_count() const { return frame_count_; }
  [[nodiscard]] const std::string& executable() const { return executable_; }
  // With the bias of each.
  [[nodiscard]] const std::map<std::string, uint64_t>& libraries() const { return libraries_; }

 private:
  using RegisterNumbers = std::bitset<kRegisterCount>;

  struct Source {
    const trace::Schema* schema = nullptr;
    uint16_t tracepoint = 0;
    uint64_t address = 0;
    RegisterNumbers registers;
    std::vector<std::pair<const trace::Field*, uint16_t>> variables;
  };

  struct Tracepoint {
    uint16_t number = 0;
    uint64_t hits = 0;
    std::vector<std::string> collected;
  };

  std::vector<std::string> plan_fields(Source& source);
  std::optional<uint16_t> variable_for(const std::string& expression);
  [[nodiscard]] Bytes register_block(const Source& source, ByteView record) const;

  std::map<uint32_t, Source> sources_;
  std::map<uint64_t, Tracepoint> tracepoints_;  // by address: GDB takes two at one address for the same
  std::map<std::string, uint16_t> variables_;   // by expression
  std::vector<std::string> variable_names_{"tid", "time_ns"};
  RegisterNumbers registers_;
  uint64_t frame_count_ = 0;
  std::string executable_;
  std::map<std::string, uint64_t> libraries_;
};

}  // namespace weft::gdb
