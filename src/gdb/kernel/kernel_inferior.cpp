#include "gdb/kernel/kernel_inferior.h"

#include <csignal>

#include "gdb/kernel/kernel_engine.h"
#include "kernel/memory_reader.h"
#include "kernel/refusals.h"

namespace weft::gdb {
namespace {

constexpr int32_t kKernelThread = 1;

class KernelInferior final : public Inferior {
 public:
  KernelInferior(RuntimeAddress text, std::unique_ptr<symbols::Kernel> kernel, kernel::ProbeMaps maps,
                 kernel::MemoryReader memory)
      : text_(text), engine_(std::move(kernel), std::move(maps)), memory_(std::move(memory)) {}

  [[nodiscard]] std::optional<RuntimeAddress> load_address() const override { return text_; }
  TraceEngine& trace_engine() override { return engine_; }

  Result<Stop> connect() override { return Stop{.tid = kKernelThread}; }
  void disconnect(bool /*goes_on_tracing*/) override { is_waiting_ = false; }
  Result<void> kill() override { return error("gdb.kernel_not_stopped"); }

  // `continue` waits for the end of the run.
  Result<void> resume(const std::vector<ThreadAction>& actions) override {
    for (const ThreadAction& action : actions)
      if (action.step || action.signal != 0) return error("gdb.kernel_not_stopped");
    is_waiting_ = true;
    is_interrupted_ = false;
    return {};
  }

  void interrupt() override { is_interrupted_ = true; }

  Result<std::optional<Stop>> poll() override {
    if (!is_waiting_ || (engine_.has_run_going() && !is_interrupted_)) return std::nullopt;
    is_waiting_ = false;
    return Stop{.tid = kKernelThread, .code = is_interrupted_ ? SIGINT : 0};
  }

  Result<std::vector<InferiorThread>> threads() override {
    return std::vector<InferiorThread>{{kKernelThread, "kernel"}};
  }

  // There are none outside a frame, but GDB does not connect without a program counter.
  Result<RegisterFile> read_registers(int32_t /*tid*/) override {
    RegisterFile registers;
    registers.set(kRip, 0);
    return registers;
  }

  Result<Bytes> read_memory(RuntimeAddress address, size_t size) override {
    return memory_.read(address.value, size);
  }

  Result<void> write_registers(int32_t /*tid*/, const RegisterFile& /*registers*/) override {
    return error("gdb.kernel_not_changed");
  }

  Result<void> write_memory(RuntimeAddress /*address*/, ByteView /*bytes*/) override {
    return error("gdb.kernel_not_changed");
  }

  Result<void> set_breakpoint(RuntimeAddress /*address*/, bool /*inserted*/) override {
    return error("gdb.kernel_not_stopped");
  }

 private:
  RuntimeAddress text_;
  KernelEngine engine_;
  kernel::MemoryReader memory_;
  bool is_waiting_ = false;
  bool is_interrupted_ = false;
};

}  // namespace

Result<std::unique_ptr<Inferior>> open_kernel() {
  WEFT_TRY(kernel::check_bpf_rights());
  std::unique_ptr<symbols::Kernel> kernel = WEFT_TRY(symbols::Kernel::open());
  const symbols::KernelSymbol* text = kernel->only_symbol("_stext");
  if (text == nullptr || text->address == 0) return error("gdb.kernel_addresses_hidden");
  const RuntimeAddress start(text->address);
  kernel::ProbeMaps maps = WEFT_TRY(kernel::ProbeMaps::create());
  kernel::MemoryReader memory = WEFT_TRY(kernel::MemoryReader::open());
  return std::make_unique<KernelInferior>(start, std::move(kernel), std::move(maps), std::move(memory));
}

}  // namespace weft::gdb
