// The totals of `weft profile` and `weft stat`, and the tables that they become.
#pragma once

#include "outputs/view.h"

namespace weft::profiling {

constexpr std::string_view kWallEvent = "wall-time";

struct SamplingTotals {
  std::string event;
  uint64_t frequency = 0;  // one of these two
  uint64_t period = 0;
  bool by_ptrace = false;
  bool has_kernel = false;
  uint64_t taken = 0;
  uint64_t lost = 0;
  uint64_t unresolved = 0;  // samples in code that has no name
  // Samples whose stacks end before the outermost frame.
  uint64_t cut_too_deep = 0;
  uint64_t cut_no_rule = 0;
  // What a thread does after its last sample is in none.
  std::optional<uint64_t> unsampled_ns;
  uint64_t threads_ended = 0;
};

// One event of `weft stat`. The two times differ when events took turns on too few counters.
struct Counter {
  std::string event;
  std::string generic_name;  // the kernel's, whichever alias was typed; empty for other events
  bool is_duration = false;
  bool is_user_only = false;
  std::string missing;  // why it was not counted: "unsupported" or "forbidden"
  uint64_t count = 0;
  uint64_t enabled_ns = 0;
  uint64_t running_ns = 0;
  uint64_t elapsed_ns = 0;                  // on the wall clock, without pauses
  std::vector<std::string> cores_left_out;  // the kinds of a hybrid processor's cores that lack the event
};

// The closing table `samples`, and its text.
trace::Table sampling_table(const SamplingTotals& totals);
void append_sampling_text(std::string& out, const trace::Row& row);

// The table `counter`, and its text.
trace::Table counter_table(std::span<const Counter> counters);
void append_counter_text(std::string& out, const trace::Table& table);

std::optional<trace::TableList> upgrade(std::string_view subcommand, std::span<const trace::OldTotals> old);
std::unique_ptr<outputs::View> make_view();

}  // namespace weft::profiling
