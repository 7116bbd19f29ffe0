#include "features/syscalls/call_source.h"

#include <sched.h>
#include <unistd.h>

#include "capture/capture.h"
#include "capture/descriptors.h"
#include "capture/plan.h"
#include "capture/remote_copies.h"
#include "kernel/children.h"
#include "process/proc_files.h"

namespace weft::syscalls {
namespace {

using namespace capture;

class SyscallSource final : public kernel::Source {
 public:
  SyscallSource(Selection selection, const SyscallOptions& options, const kernel::SourceContext& context)
      : selection_(std::move(selection)),
        plan_(plan_capture(selection_, options.totals_only ? 0 : static_cast<uint16_t>(options.buffer_bytes),
                           context.follow || context.all_processes)),
        schema_(syscalls::call_schema()),
        waiting_schema_id_(context.fresh_schema_id()),
        reports_waiting_(options.reports_waiting) {
    schema_.id = context.fresh_schema_id();
    schema_.kind = trace::SchemaKind::system_call;
    schema_.name = options.totals_only ? syscalls::kTotalledSchema : syscalls::kListedSchema;
  }

  Result<void> start(const SyscallOptions& options, const kernel::SourceContext& context) {
    // First, since ptrace interrupts these calls.
    for (const int32_t pid : context.is_launched ? std::vector<int32_t>() : context.pids)
      note_waiting_calls(pid);
    capture_ = WEFT_TRY(choose_capture(
        context, options.use_ptrace, [&] { return capture_with_bpf(plan_, context); },
        [&] { return capture_with_ptrace(plan_, context, options.wait_when_full); }));
    if (plan_.follows_descriptors == 0) return {};
    for (const int32_t pid : context.all_processes ? process::list_processes() : context.pids) {
      if (pid != getpid()) descriptors_.look_up_process(pid);
    }
    return {};
  }

  Result<Progress> poll(kernel::SourceOutput& output) override {
    if (!std::exchange(has_defined_, true)) {
      trace::Schema waiting = schema_;
      waiting.id = waiting_schema_id_;
      output.define(waiting);
      output.define(schema_);
    }
    for (const weft_call& call : std::exchange(waiting_at_start_, {})) take(call.head, call.data, output);
    return capture_->read([&](const weft_call_head& head, ByteView data) { take(head, data, output); });
  }

  Result<void> add_process(int32_t pid) override {
    if (capture_->has_process(pid)) return {};
    note_waiting_calls(pid);
    WEFT_TRY(capture_->add_process(pid));
    if (plan_.follows_descriptors != 0) descriptors_.look_up_process(pid);
    return {};
  }

  void stop() override { capture_->stop(); }
  [[nodiscard]] bool is_following() const override { return capture_->is_following(); }

  Result<void> add_totals(kernel::SourceOutput& /*output*/, kernel::SourceTotals& totals) override {
    trace::KernelTotals own{.category = "syscalls", .events = totals.events_of(schema_.id)};
    capture_->add_losses(own);
    totals.summary.kernel.push_back(own);
    kernel::note_children_left_out(totals.summary.notices, capture_->children_left_out());
    if (lost_changes_ != 0) totals.summary.notices.push_back(error("syscalls.names_lost"));
    return {};
  }

 private:
  void note_waiting_calls(int32_t pid) {
    for (const int tid : reports_waiting_ ? process::list_threads(pid) : std::vector<pid_t>()) {
      if (const auto call = read_waiting_call(plan_, pid, tid)) waiting_at_start_.push_back(*call);
    }
  }

  void take(const weft_call_head& head, ByteView data, kernel::SourceOutput& output) {
    if (head.lost_changes > lost_changes_) {
      lost_changes_ = head.lost_changes;
      descriptors_.forget_all();
    }
    // A call whose entry was not seen is taken to mean the files that are open now.
    const CallOrigin origin{head.pid, head.tid, head.entry_ns != 0 ? head.entry_ns : UINT64_MAX,
                            head.time_ns};
    if (head.kind == WEFT_THREAD_ENDED) return descriptors_.on_thread_end(head.tid);
    if (head.kind == WEFT_THREAD_FORKED) {
      return descriptors_.on_fork(origin, static_cast<int32_t>(head.result),
                                  (head.arguments[0] & CLONE_FILES) != 0,
                                  (head.arguments[0] & CLONE_FS) != 0);
    }
    Call call = call_from(plan_, head, data);
    const bool is_wanted =
        weft_is_wanted(&plan_, weft_plan_of(&plan_, head.number, head.is_32_bit), &head) != 0;
    if (plan_.follows_descriptors != 0) descriptors_.follow(origin, call);
    if (!is_wanted || (selection_.has_paths() && !names_wanted_path(call))) return;
    if (head.kind == WEFT_CALL_WAITING && !reports_waiting_) return;
    record_.clear();
    syscalls::append_record(record_, call, head.time_ns,
                            head.kind == WEFT_CALL_WAITING ? waiting_schema_id_ : schema_.id);
    output.add(head.pid, head.tid, record_);
  }

  bool names_wanted_path(const Call& call) {
    const auto is_wanted = [&](size_t index) {
      return call.contents[index].is_present() && selection_.wants_path(call.contents[index].bytes);
    };
    for (size_t index = 0; const syscalls::Parameter& parameter : call.signature()->parameters) {
      if (parameter.form == Form::descriptor && is_wanted(index)) return true;
      if (parameter.form == Form::path &&
          (is_wanted(index) || selection_.wants_path(descriptors_.absolute_path(call, index)))) {
        return true;
      }
      index++;
    }
    return is_wanted(Call::kResult);
  }

  Selection selection_;
  weft_capture_plan plan_;
  trace::Schema schema_;
  uint32_t waiting_schema_id_;  // apart, so that they are not counted as calls
  bool reports_waiting_;
  bool has_defined_ = false;
  std::unique_ptr<Capture> capture_;
  std::vector<weft_call> waiting_at_start_;
  Descriptors descriptors_;
  uint32_t lost_changes_ = 0;
  Bytes record_;
};

}  // namespace

Result<kernel::SourceMaker> syscall_source(const SyscallOptions& options) {
  if (options.buffer_bytes < 0 || options.buffer_bytes > WEFT_LARGEST_COPY) {
    return error("syscalls.bytes_out_of_range",
                 {{"value", options.buffer_bytes}, {"limit", int{WEFT_LARGEST_COPY}}});
  }
  if (options.wait_when_full && !options.use_ptrace) return error("syscalls.cannot_wait");
  const Selection selection = WEFT_TRY(Selection::parse(options.filters));
  return [=](const kernel::SourceContext& context) -> Result<std::unique_ptr<kernel::Source>> {
    auto source = std::make_unique<SyscallSource>(selection, options, context);
    WEFT_TRY(source->start(options, context));
    return source;
  };
}

}  // namespace weft::syscalls
