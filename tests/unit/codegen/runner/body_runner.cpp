#include "codegen/runner/body_runner.h"

#include <asm/prctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>

extern "C" {
weft::codegen::ThreadRegisters weft_runner_registers;
// Loads all registers and jumps to `entry`. The code there must end with a jump to weft_runner_leave.
void weft_runner_enter(uint64_t entry);
void weft_runner_leave();
}

static_assert(offsetof(weft::codegen::ThreadRegisters, vectors) == 128);
static_assert(offsetof(weft::codegen::ThreadRegisters, flags) == 384);
static_assert(offsetof(weft::codegen::ThreadRegisters, mxcsr) == 392);
static_assert(offsetof(weft::codegen::ThreadRegisters, x87) == 400);

asm(R"(
  .lcomm weft_runner_entry, 8
  .lcomm weft_runner_stack, 8
  .lcomm weft_runner_mxcsr, 4
  .pushsection .text
  .globl weft_runner_enter, weft_runner_leave
weft_runner_enter:
  .irp name, rbx, rbp, r12, r13, r14, r15
  push %\name
  .endr
  mov %rdi, weft_runner_entry(%rip)
  mov %rsp, weft_runner_stack(%rip)
  stmxcsr weft_runner_mxcsr(%rip)
  ldmxcsr weft_runner_registers + 392(%rip)
  fldt weft_runner_registers + 416(%rip)
  fldt weft_runner_registers + 400(%rip)
  .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
  movups weft_runner_registers + 128 + 16 * \number(%rip), %xmm\number
  .endr
  pushq weft_runner_registers + 384(%rip)
  popfq
  .set .Lplace, 0
  .irp name, rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
  mov weft_runner_registers + .Lplace(%rip), %\name
  .set .Lplace, .Lplace + 8
  .endr
  jmp *weft_runner_entry(%rip)

weft_runner_leave:
  .set .Lplace, 0
  .irp name, rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
  mov %\name, weft_runner_registers + .Lplace(%rip)
  .set .Lplace, .Lplace + 8
  .endr
  mov weft_runner_stack(%rip), %rsp
  pushfq
  popq weft_runner_registers + 384(%rip)
  cld
  .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
  movups %xmm\number, weft_runner_registers + 128 + 16 * \number(%rip)
  .endr
  fstpt weft_runner_registers + 400(%rip)
  fstpt weft_runner_registers + 416(%rip)
  stmxcsr weft_runner_registers + 392(%rip)
  ldmxcsr weft_runner_mxcsr(%rip)
  .irp name, r15, r14, r13, r12, rbp, rbx
  pop %\name
  .endr
  ret
  .popsection
)");

namespace weft::codegen {
namespace {

constexpr size_t kCodeSize = 64 << 20;
constexpr size_t kStackBelow = 32 << 20;
constexpr size_t kStackAbove = 64 << 10;
constexpr std::array kSignals = {SIGSEGV, SIGBUS, SIGTRAP};
constexpr uint8_t kTrapOpcode = 0xcc;
// jmp [rip + 0]
constexpr std::array<uint8_t, 6> kJumpToNextWord = {0xff, 0x25, 0, 0, 0, 0};

[[noreturn]] void die(const std::string& reason) {
  std::fprintf(stderr, "body runner: %s\n", reason.c_str());
  std::abort();
}

template <typename T>
T must(Result<T> result) {
  if (result) return std::move(*result);
  std::string reason = result.error().name;
  for (const ErrorField& field : result.error().fields) {
    if (const auto* text = std::get_if<std::string>(&field.value)) reason += " " + *text;
  }
  die(reason);
}

RuntimeAddress address_of(const Mapping& mapping) {
  return RuntimeAddress(reinterpret_cast<uint64_t>(mapping.bytes().data()));
}

struct Running {
  std::span<const layout::Fixup> fixups;
  RuntimeRange wait;
  layout::ThreadState* thread = nullptr;
  RunResult result;
};

Running* running = nullptr;
std::array<struct sigaction, NSIG> earlier_actions;

void on_signal(int number, siginfo_t* /*details*/, void* context) {
  greg_t& rip = static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_RIP];
  const RuntimeAddress at(static_cast<uint64_t>(rip));
  if (running != nullptr && number == SIGTRAP && at == running->wait.begin + 1) {
    running->result.attention = std::exchange(running->thread->attention, 0);
    rip = static_cast<greg_t>(running->wait.end.value);
    return;
  }
  if (running != nullptr && number != SIGTRAP) {
    const auto fixup = std::ranges::find(running->fixups, at, &layout::Fixup::load);
    if (fixup != running->fixups.end()) {
      running->result.faults++;
      rip = static_cast<greg_t>(fixup->resume.value);
      return;
    }
  }
  sigaction(number, &earlier_actions[static_cast<size_t>(number)], nullptr);
  raise(number);
}

// On a stack of their own, they leave the body's stack as the keeper would.
void install_signal_handlers() {
  static std::array<uint8_t, 256 << 10> signal_stack;
  stack_t current{};
  sigaltstack(nullptr, &current);
  if ((current.ss_flags & SS_DISABLE) != 0) {
    const stack_t stack{.ss_sp = signal_stack.data(), .ss_size = signal_stack.size()};
    sigaltstack(&stack, nullptr);
  }
  struct sigaction action {};
  action.sa_sigaction = on_signal;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  for (const int number : kSignals) {
    struct sigaction earlier {};
    sigaction(number, &action, &earlier);
    if (earlier.sa_sigaction != on_signal) earlier_actions[static_cast<size_t>(number)] = earlier;
  }
}

void point_gs_at(RuntimeAddress slot) {
  thread_local RuntimeAddress current;
  if (std::exchange(current, slot) == slot) return;
  if (syscall(SYS_arch_prctl, ARCH_SET_GS, slot.value) != 0) die("cannot set GS");
}

layout::SlotGeometry geometry_with_one_slot(const RunnerOptions& options) {
  layout::SlotGeometry geometry = options.geometry;
  geometry.slot_room = geometry.slot_size();
  geometry.pool_capacity = options.pool_size;
  return geometry;
}

}  // namespace

layout::Pool BodyRunner::pool() const { return layout::Pool(memory_.bytes().subspan(slot_.head().size())); }

BodyRunner::BodyRunner(const RunnerOptions& options)
    : region_(must(Mapping::anonymous(layout::kSharedHeaderSize + kCodeSize))),
      memory_(must(Mapping::anonymous(options.geometry.slot_size() + options.pool_size))),
      slot_(memory_.bytes().first(options.geometry.slot_size()),
            layout::Pool(memory_.bytes().last(options.pool_size)), geometry_with_one_slot(options), 0),
      stack_(must(Mapping::anonymous(kStackBelow + kStackAbove))),
      environment_{.geometry = geometry_with_one_slot(options),
                   .tables = tables_.get(),
                   .wait_when_full = options.wait_when_full,
                   .has_event_limit = options.has_event_limit,
                   .shared_header = address_of(region_)},
      ring_(slot_, options.geometry, address_of(memory_)),
      next_code_(address_of(region_) + layout::kSharedHeaderSize) {
  if (mprotect(reinterpret_cast<void*>(next_code_.value), kCodeSize, PROT_READ | PROT_WRITE | PROT_EXEC) !=
      0) {
    die("cannot map code");
  }
  install_signal_handlers();
  slot_.initialise(address_of(memory_));
  pool().extend(0, layout::pages_for(options.pool_size));
  header().ns_per_tick = uint64_t{1} << 32;

  const SubroutineCode runtime = must(compile_runtime(environment_, next_code_));
  install(runtime.bytes, runtime.subroutines.fixups);
  wait_ = runtime.subroutines.wait;
  if (!options.really_waits) *reinterpret_cast<uint8_t*>(wait_.begin.value) = kTrapOpcode;
  environment_.runtime = runtime.runtime;
  runtime_end_ = next_code_;
  runtime_fixups_ = fixups_.size();
}

void BodyRunner::install(ByteView code, std::span<const layout::Fixup> fixups) {
  if (next_code_ - address_of(region_) + code.size() > region_.bytes().size()) die("too much code");
  std::ranges::copy(code, reinterpret_cast<uint8_t*>(next_code_.value));
  next_code_ = next_code_ + code.size();
  fixups_.insert(fixups_.end(), fixups.begin(), fixups.end());
}

void BodyRunner::reserve_tables(const ir::Program* program) {
  if (program == nullptr) return;
  for (const trace::Aggregation& aggregation : program->aggregations) {
    const auto shape = std::ranges::find(program->records, aggregation.schema, &ir::RecordShape::schema);
    const bool keyed = shape != program->records.end() && shape->has_fields;
    if (!tables_->reserve(aggregation.schema, keyed, row_kind_of(aggregation.kind))) {
      die("too many tables");
    }
  }
}

layout::Body BodyRunner::add(const SiteWork& work, DeadState dead, RuntimeAddress site) {
  for (const SiteProbe& probe : work.probes) reserve_tables(probe.program.get());
  for (const auto& frame : work.closes) reserve_tables(frame->on_return.get());
  BodyCode code = must(compile_body(work, site, dead, environment_, next_code_));
  append(code.bytes, kJumpToNextWord);
  append(code.bytes, bytes_of(reinterpret_cast<uint64_t>(&weft_runner_leave)));
  install(code.bytes, code.body.fixups);
  return code.body;
}

layout::Body BodyRunner::add(ir::Program program, DeadState dead) {
  return add(SiteWork{.probes = {{std::make_shared<const ir::Program>(std::move(program))}}}, dead);
}

std::shared_ptr<const CallFrame> BodyRunner::add_frame(CallFrame frame) {
  if (frame.on_return) {
    reserve_tables(frame.on_return.get());
    const SubroutineCode handler = must(compile_return_handler(frame, environment_, next_code_));
    install(handler.bytes, handler.subroutines.fixups);
    frame.return_handler = handler.entry;
  }
  return std::make_shared<const CallFrame>(std::move(frame));
}

void BodyRunner::forget_code() {
  next_code_ = runtime_end_;
  fixups_.resize(runtime_fixups_);
}

RunResult BodyRunner::run(const layout::Body& body, ThreadRegisters registers) {
  point_gs_at(address_of(memory_));
  if (registers[Register::rsp] == 0) registers[Register::rsp] = stack_pointer();
  Running state{.fixups = fixups_, .wait = wait_, .thread = &thread()};
  weft_runner_registers = registers;
  running = &state;
  weft_runner_enter(body.entry.value);
  running = nullptr;
  state.result.registers = weft_runner_registers;
  return state.result;
}

std::vector<Bytes> BodyRunner::take_records() {
  Bytes bytes;
  if (ring_.read(bytes, SIZE_MAX).corrupt) die("the ring is corrupt");
  std::vector<Bytes> records;
  for (size_t offset = 0; offset < bytes.size(); offset += records.back().size()) {
    const size_t size = read_at<RecordHeader>(bytes, offset)->size;
    records.emplace_back(bytes.data() + offset, bytes.data() + offset + size);
  }
  return records;
}

std::vector<OwnedRow> BodyRunner::rows() const {
  std::vector<OwnedRow> rows;
  layout::read_tables(layout::copy_tables(slot_, tables_->extent()), *tables_,
                      [&](const layout::TableRow& row) {
                        rows.push_back({row.schema, Bytes(row.key.begin(), row.key.end()), row.count,
                                        row.value, std::vector(row.buckets.begin(), row.buckets.end())});
                      });
  return rows;
}

layout::ProbeCounters BodyRunner::counters(uint32_t probe) const {
  return layout::read_probe_counters(slot(), probe);
}

uint64_t BodyRunner::stack_pointer() const { return address_of(stack_).value + kStackBelow - 8; }

}  // namespace weft::codegen
