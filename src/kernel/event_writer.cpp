#include "kernel/event_writer.h"

#include <csignal>

#include "syscalls/table.h"

namespace weft::kernel {
namespace {

using trace::TypeRef;

constexpr size_t kValuesOffset = round_up(sizeof(RecordHeader), kRecordAlignment);

struct Description {
  uint32_t form;
  weft_category category;
  std::string_view name;
  std::vector<trace::Field> fields;
};

TypeRef enumeration(std::string name, size_t size, std::vector<trace::Enumerator> enumerators) {
  return std::make_shared<const trace::Type>(trace::Type{.kind = trace::TypeKind::enumeration,
                                                         .name = std::move(name),
                                                         .size = size,
                                                         .is_signed = size > 1,
                                                         .enumerators = std::move(enumerators)});
}

// Of names for the numbers from 0.
TypeRef choice(std::string name, size_t size, std::initializer_list<std::string_view> names) {
  std::vector<trace::Enumerator> enumerators;
  for (const std::string_view it : names) enumerators.push_back({std::string(it), std::ssize(enumerators)});
  return enumeration(std::move(name), size, std::move(enumerators));
}

TypeRef system_call_type() {
  std::vector<trace::Enumerator> calls;
  for (const syscalls::Signature& call : syscalls::all_signatures()) {
    calls.push_back({std::string(call.name), call.number});
  }
  return enumeration("syscall", sizeof(int32_t), std::move(calls));
}

TypeRef signal_type() {
  std::vector<trace::Enumerator> signals;
  for (int number = 1; number < SIGRTMIN; number++) {
    if (const char* name = sigabbrev_np(number)) signals.push_back({std::string("SIG") + name, number});
  }
  return enumeration("signal", sizeof(int32_t), std::move(signals));
}

trace::Field field_at(size_t offset, std::string name, TypeRef type) {
  const trace::Slot slot{.offset = static_cast<uint16_t>(kValuesOffset + offset),
                         .size = static_cast<uint16_t>(type->size)};
  return {std::move(name), std::move(type), slot};
}

template <typename Value>
TypeRef type_of() {
  if constexpr (std::is_array_v<Value>) {
    return trace::array_of(trace::char_type(), sizeof(Value));
  } else {
    return trace::integer_type(sizeof(Value), std::is_signed_v<Value>);
  }
}

trace::Field as_duration(trace::Field field) {
  field.is_duration = true;
  return field;
}

#define WEFT_TYPED(name, member, type) field_at(offsetof(weft_values, member), name, type)
#define WEFT_PLAIN(name, member) WEFT_TYPED(name, member, type_of<decltype(weft_values{}.member)>())

std::vector<Description> describe_scheduling_and_faults(bool is_full) {
  const trace::Field cpu = WEFT_PLAIN("cpu", change.cpu);
  const trace::Field reason =
      WEFT_TYPED("reason", change.reason, choice("reason", 1, {"blocked", "preempted"}));
  const trace::Field address = WEFT_TYPED("address", fault.address, trace::pointer_to(trace::void_type()));
  if (!is_full) {
    return {{WEFT_KERNEL_SWITCH_OUT, WEFT_SCHED, "switch_out", {reason, cpu}},
            {WEFT_KERNEL_SWITCH_IN, WEFT_SCHED, "switch_in", {cpu}},
            {WEFT_KERNEL_PAGE_FAULT, WEFT_FAULTS, "page_fault", {address}}};
  }
  const TypeRef states =
      choice("state", 1, {"runnable", "sleeping", "uninterruptible", "stopped", "traced", "dead"});
  const trace::Field off_cpu = as_duration(WEFT_PLAIN("off_cpu", change.off_cpu));
  const trace::Field access =
      WEFT_TYPED("access", fault.access, choice("access", 1, {"read", "write", "execute"}));
  const trace::Field mode = WEFT_TYPED("mode", fault.in_kernel, choice("mode", 1, {"user", "kernel"}));
  return {{WEFT_KERNEL_SWITCH_OUT,
           WEFT_SCHED,
           "switch_out",
           {reason, WEFT_TYPED("state", change.state, states), cpu}},
          {WEFT_KERNEL_SWITCH_IN, WEFT_SCHED, "switch_in", {cpu, off_cpu}},
          {WEFT_KERNEL_PAGE_FAULT, WEFT_FAULTS, "page_fault", {address, access, mode}}};
}

std::vector<Description> describe_calls_and_causes() {
  const trace::Field call = WEFT_TYPED("syscall", call.number, system_call_type());
  const trace::Field signal = WEFT_TYPED("signal", cause.signal, signal_type());
  const trace::Field by = WEFT_TYPED("by", cause.by, choice("actor", 1, {"thread", "interrupt"}));
  const trace::Field pid = WEFT_PLAIN("by_pid", cause.pid);
  const trace::Field tid = WEFT_PLAIN("by_tid", cause.tid);
  const trace::Field name = WEFT_PLAIN("by_name", cause.name);
  return {
      {WEFT_KERNEL_SYSCALL_ENTER, WEFT_SYSCALLS, "syscall_enter", {call}},
      {WEFT_KERNEL_SYSCALL_EXIT, WEFT_SYSCALLS, "syscall_exit", {call, WEFT_PLAIN("result", call.result)}},
      {WEFT_KERNEL_WAKEUP, WEFT_SCHED, "wakeup", {by, pid, tid, name}},
      {WEFT_WAKEUP_BY_INTERRUPT, WEFT_SCHED, "wakeup", {by}},
      {WEFT_KERNEL_SIGNAL_SENT, WEFT_SIGNALS, "signal_sent", {signal, by, pid, tid, name}},
      {WEFT_SIGNAL_SENT_BY_INTERRUPT, WEFT_SIGNALS, "signal_sent", {signal, by}},
      {WEFT_KERNEL_SIGNAL_DELIVER, WEFT_SIGNALS, "signal_deliver", {signal}}};
}

std::vector<Description> describe_interrupts() {
  const std::vector<trace::Field> device = {WEFT_PLAIN("handler", irq.name), WEFT_PLAIN("irq", irq.number)};
  const trace::Field vector =
      WEFT_TYPED("handler", irq.number,
                 choice("vector", sizeof(uint32_t), {"local_timer", "reschedule", "call_function"}));
  const trace::Field soft = WEFT_TYPED(
      "handler", irq.number,
      choice("softirq", sizeof(uint32_t),
             {"hi", "timer", "net_tx", "net_rx", "block", "irq_poll", "tasklet", "sched", "hrtimer", "rcu"}));
  return {{WEFT_KERNEL_IRQ_ENTER, WEFT_IRQ, "irq_enter", device},
          {WEFT_KERNEL_IRQ_EXIT, WEFT_IRQ, "irq_exit", device},
          {WEFT_VECTOR_ENTER, WEFT_IRQ, "irq_enter", {vector}},
          {WEFT_VECTOR_EXIT, WEFT_IRQ, "irq_exit", {vector}},
          {WEFT_KERNEL_SOFTIRQ_ENTER, WEFT_IRQ, "softirq_enter", {soft}},
          {WEFT_KERNEL_SOFTIRQ_EXIT, WEFT_IRQ, "softirq_exit", {soft}}};
}

std::vector<Description> describe_waits() {
  const trace::Field timer = WEFT_TYPED("timer", timer.kind, choice("timer", 1, {"timeout", "alarm"}));
  const trace::Field after = as_duration(WEFT_PLAIN("after", timer.elapsed));
  const trace::Field lock = WEFT_TYPED("lock", lock.address, trace::pointer_to(trace::void_type()));
  const std::vector<trace::Field> request = {
      WEFT_TYPED("operation", block.operation, choice("operation", 1, {"read", "write", "flush", "discard"})),
      WEFT_PLAIN("bytes", block.bytes), WEFT_PLAIN("sector", block.sector), WEFT_PLAIN("major", block.major),
      WEFT_PLAIN("minor", block.minor)};
  std::vector<trace::Field> completion = request;
  completion.push_back(as_duration(WEFT_PLAIN("after", block.elapsed)));
  completion.push_back(WEFT_TYPED("failed", block.failed, trace::bool_type()));
  return {{WEFT_KERNEL_TIMER_START, WEFT_TIMERS, "timer_start", {timer}},
          {WEFT_KERNEL_TIMER_EXPIRE, WEFT_TIMERS, "timer_expire", {timer, after}},
          {WEFT_KERNEL_LOCK_WAIT,
           WEFT_LOCKS,
           "lock_wait",
           {lock, WEFT_TYPED("kind", lock.kind, lock_kind_type())}},
          {WEFT_KERNEL_LOCK_WAIT_END, WEFT_LOCKS, "lock_wait_end", {lock, WEFT_PLAIN("result", lock.result)}},
          {WEFT_KERNEL_BLOCK_SUBMIT, WEFT_BLOCK, "block_submit", request},
          {WEFT_KERNEL_BLOCK_COMPLETE, WEFT_BLOCK, "block_complete", completion}};
}

std::vector<Description> describe_all(EventWriter::Origin origin) {
  std::vector<Description> all = describe_scheduling_and_faults(origin == EventWriter::Origin::bpf);
  if (origin == EventWriter::Origin::perf) return all;
  for (const auto describe : {describe_calls_and_causes, describe_interrupts, describe_waits}) {
    std::ranges::move(describe(), std::back_inserter(all));
  }
  return all;
}

uint16_t size_for(std::span<const trace::Field> fields) {
  size_t end = kValuesOffset;
  for (const trace::Field& field : fields) end = std::max<size_t>(end, field.slot.offset + field.slot.size);
  return static_cast<uint16_t>(round_up(end, kRecordAlignment));
}

}  // namespace

TypeRef lock_kind_type() {
  return enumeration("lock", sizeof(uint32_t),
                     {{"semaphore", 0},
                      {"spinlock", 1},
                      {"rwsem_read", 2},
                      {"rwlock_read", 3},
                      {"rwsem_write", 4},
                      {"rwlock_write", 5},
                      {"rt_mutex", 8},
                      {"percpu_rwsem_read", 18},
                      {"percpu_rwsem_write", 20},
                      {"mutex", 32},
                      {"mutex_spinning", 33}});
}

EventWriter::EventWriter(const SourceContext& context, Categories categories, Origin origin)
    : origin_(origin) {
  for (const Description& it : describe_all(origin)) {
    if (!categories[it.category]) continue;
    forms_.at(it.form) = {it.category,
                          {.id = context.fresh_schema_id(),
                           .fixed_size = size_for(it.fields),
                           .fields = it.fields,
                           .kind = trace::SchemaKind::kernel_event,
                           .name = std::string(it.name)}};
  }
}

void EventWriter::define_schemas(SourceOutput& output) {
  if (std::exchange(is_defined_, true)) return;
  for (const Form& form : forms_) {
    if (form.schema.id != 0) output.define(form.schema);
  }
}

void EventWriter::write(SourceOutput& output, const weft_cell& event) const {
  if (event.form >= forms_.size() || forms_[event.form].schema.id == 0) return;
  const trace::Schema& schema = forms_[event.form].schema;
  const struct {
    RecordHeader header;
    uint16_t padding;
    weft_values values;
  } record{{event.time_ns, schema.id, schema.fixed_size}, 0, event.values};
  static_assert(sizeof record == kValuesOffset + sizeof(weft_values));
  output.add(event.pid, event.tid, bytes_of(record).first(schema.fixed_size),
             {event.stamp.slot, event.stamp.head, event.stamp.is_writing, event.stamp.begun});
}

trace::KernelTotals EventWriter::totals_of(size_t category, const SourceTotals& totals) const {
  trace::KernelTotals counted{.category = std::string(kCategoryNames.at(category)),
                              .is_ordered_by_time = origin_ == Origin::perf};
  for (const Form& form : forms_) {
    if (form.category == category) counted.events += totals.events_of(form.schema.id);
  }
  return counted;
}

}  // namespace weft::kernel
