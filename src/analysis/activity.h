// What the threads of a recording did, whichever command made it: spans, states and instants.
#pragma once

#include <optional>
#include <unordered_map>

#include "analysis/span_nesting.h"
#include "analysis/spans.h"
#include "analysis/symbol_names.h"

namespace weft::analysis {

using NameId = uint32_t;  // 0 is the empty name

struct ThreadId {
  int32_t pid = 0;
  int32_t tid = 0;

  friend auto operator<=>(ThreadId, ThreadId) = default;
};

// An event, with what is needed to read its values. It lives as long as the call that it is passed to.
struct Occurrence {
  const Event& event;
  const trace::Schema& schema;
  const SymbolNames& symbols;

  [[nodiscard]] ThreadId thread() const { return {event.pid, event.tid}; }
};

// A keyed one belongs to no thread. It goes by the one that has ended it, and nests with nothing.
enum class SpanKind : uint8_t { call, system_call, interrupt, keyed };

// The spans of a thread nest. For that, `begin_ns` may differ from what the duration gives: by the error of
// the clocks, or by more where fibers overlap.
struct Span {
  ThreadId thread;
  SpanKind kind = SpanKind::call;
  NameId name = 0;
  uint64_t begin_ns = 0;
  uint64_t end_ns = 0;
  uint64_t duration_ns = 0;
};

enum class RunState : uint8_t { running, runnable, blocked };

struct Waker {
  NameId name = 0;  // 0 if the wake-up was not seen
  ThreadId thread;  // zeros for an interrupt

  friend auto operator<=>(const Waker&, const Waker&) = default;
};

// A time in which a thread neither changed its state, nor entered or left a system call.
struct Stretch {
  ThreadId thread;
  RunState state = RunState::running;
  NameId system_call = 0;
  NameId reason = 0;  // why it is blocked outside a system call, or runnable
  Waker waker;        // of a blocked one
  uint64_t begin_ns = 0;
  uint64_t end_ns = 0;
  bool enters_system_call = false;
};

// Spans and stretches come at their ends, so a callee comes before its caller.
class ActivityObserver {
 public:
  virtual ~ActivityObserver() = default;
  // Without `closing`, the recording ended inside it.
  virtual void on_span(const Span& span, const Occurrence* closing) = 0;
  virtual void on_stretch(const Stretch& stretch) = 0;
  virtual void on_instant(NameId name, const Occurrence& occurrence) = 0;
};

class ActivityReader final : public trace::Sink {
 public:
  explicit ActivityReader(ActivityObserver& observer);

  Result<void> accept(const trace::Item& item) override;
  Result<void> finish() override;

  [[nodiscard]] const std::string& name(NameId id) const { return names_[id]; }
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }
  [[nodiscard]] const trace::Run& run() const { return run_; }
  [[nodiscard]] const std::optional<trace::Summary>& summary() const { return summary_; }
  [[nodiscard]] const trace::TableList& tables() const { return tables_; }
  // The latest of each thread. Empty where it is not known.
  [[nodiscard]] std::string name_of(ThreadId thread) const {
    const auto found = thread_names_.find(thread);
    return found == thread_names_.end() ? "" : found->second;
  }
  // Events, hits and samples of all kinds.
  [[nodiscard]] uint64_t lost() const;
  // Without it, every thread seems to run all the time.
  [[nodiscard]] bool knows_scheduling() const { return has(Role::switch_out) && has(Role::switch_in); }
  [[nodiscard]] uint64_t event_count() const { return event_count_; }
  [[nodiscard]] uint64_t end_ns() const;

 private:
  enum class Role : uint8_t {
    instant,
    sample,
    timed_call,  // it holds its duration
    entry,       // of a function whose return is probed too
    exit,
    static_span,
    whole_system_call,
    system_call_entry,
    system_call_exit,
    interrupt_entry,
    interrupt_exit,
    switch_out,
    switch_in,
    wakeup,
    page_fault,
    timer_expiry,
  };
  struct KnownSchema {
    trace::Schema schema;
    Role role = Role::instant;
    NameId name = 0;
    size_t duration_field = 0;
    std::unordered_map<uint64_t, NameId> names_by_number;
  };
  struct OpenSpan {
    NameId name;
    uint64_t begin_ns;
    bool is_measured_in_ticks = false;
  };
  struct ThreadActivity {
    Stretch stretch;
    bool has_just_faulted = false;
    bool timer_has_expired = false;
    uint64_t system_call_began_ns = 0;
    std::vector<OpenSpan> open_calls;
    std::vector<OpenSpan> open_interrupts;
    uint64_t last_ticks = 0;
    SpanNesting nesting;
  };

  [[nodiscard]] bool has(Role role) const { return (kernel_roles_ >> static_cast<unsigned>(role) & 1) != 0; }
  [[nodiscard]] bool has_its_end(Role role) const;
  void define(const trace::Schema& schema);
  void cast_probe(KnownSchema& known);
  void mark_loss(const trace::Loss& loss);
  void follow(const Event& event);
  void follow_calls(KnownSchema& known, ThreadActivity& thread, const Occurrence& occurrence);
  void follow_kernel(KnownSchema& known, ThreadActivity& thread, const Occurrence& occurrence);
  void add_instant(ThreadActivity& thread, NameId name, const Occurrence& occurrence);
  void change_state(ThreadActivity& thread, uint64_t time_ns, RunState state, NameId reason = 0);
  void end_span(ThreadActivity& thread, SpanKind kind, OpenSpan span, uint64_t end_ns,
                const Occurrence* closing);
  ThreadActivity& activity_of(const Event& event);
  Waker waker_of(const ThreadActivity& thread, const Occurrence& wakeup);
  NameId name_in_first_field(KnownSchema& known, ByteView record);
  NameId intern(std::string_view name);

  ActivityObserver& observer_;
  Timeline timeline_;
  SymbolNames symbols_;
  SpanTracker static_spans_;
  trace::Run run_;
  std::optional<trace::Summary> summary_;
  trace::TableList tables_;
  std::map<uint32_t, trace::Probe> probes_;
  std::unordered_map<std::string, uint32_t> plain_probes_;  // those without a condition, by location
  std::unordered_map<uint32_t, KnownSchema> schemas_;
  std::map<ThreadId, ThreadActivity> threads_;
  std::map<ThreadId, std::string> thread_names_;
  KnownSchema* last_schema_ = nullptr;
  ThreadActivity* last_thread_ = nullptr;
  std::vector<std::string> names_{""};
  std::unordered_map<std::string, NameId> name_ids_{{"", 0}};
  uint32_t kernel_roles_ = 0;  // a bit for each that the trace has
  uint64_t event_count_ = 0;
  uint64_t last_ns_ = 0;
};

}  // namespace weft::analysis
