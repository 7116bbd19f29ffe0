#include "recording/watch/value_reader.h"

#include <bpf/bpf.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>

#include "kernel/probes/attachment.h"

namespace weft::recording {
namespace {

constexpr uint32_t kReadingsRingSize = 1 << 20;

struct Reading {
  uint64_t value;
  uint64_t time_ns;
  uint32_t cpu;
  int32_t failure;
};

// It returns 1, so that the kernel goes on to write its own sample.
std::vector<bpf_insn> reading_program(int ring, RuntimeAddress address, uint8_t size) {
  using namespace codegen::ebpf;
  const MemoryOperand reading{r10, -static_cast<int32_t>(sizeof(Reading))};
  Assembler code;
  code.store(reading + offsetof(Reading, value), 0);
  code.move_address(r1, reading + offsetof(Reading, value));
  code.move(r2, int32_t{size});
  code.move_constant(r3, address.value);
  code.call(BPF_FUNC_probe_read_user);
  code.store(reading + offsetof(Reading, failure), r0, 4);
  code.call(BPF_FUNC_ktime_get_ns);
  code.store(reading + offsetof(Reading, time_ns), r0);
  code.call(BPF_FUNC_get_smp_processor_id);
  code.store(reading + offsetof(Reading, cpu), r0, 4);
  // The ring's lock is only tried here, and another CPU may hold it.
  const Assembler::Label done = code.new_label();
  for (int attempt = 0; attempt < 8; attempt++) {
    code.move_map(r1, ring);
    code.move_address(r2, reading);
    code.move(r3, int32_t{sizeof(Reading)});
    code.move(r4, int32_t{BPF_RB_NO_WAKEUP});
    code.call(BPF_FUNC_ringbuf_output);
    code.jump_if(r0, BPF_JEQ, 0, done);
  }
  code.bind(done);
  code.move(r0, 1);
  code.exit();
  return code.finish();
}

}  // namespace

Result<ValueReader> ValueReader::attach(std::span<const kernel::OpenEvent> events, RuntimeAddress address,
                                        uint8_t size) {
  Descriptor map(
      std::max(bpf_map_create(BPF_MAP_TYPE_RINGBUF, "weft_watch", 0, 0, kReadingsRingSize, nullptr), -1));
  if (!map) return system_error("bpf");
  const Descriptor program =
      WEFT_TRY(kernel::load_program(BPF_PROG_TYPE_PERF_EVENT, reading_program(map.get(), address, size)));
  for (const kernel::OpenEvent& event : events) {
    if (ioctl(event.descriptor.get(), PERF_EVENT_IOC_SET_BPF, program.get()) != 0)
      return system_error("PERF_EVENT_IOC_SET_BPF");
  }
  kernel::BpfRing ring = WEFT_TRY(kernel::BpfRing::open(map.get(), kReadingsRingSize));
  return ValueReader(std::move(map), std::move(ring));
}

void ValueReader::read(std::vector<WatchHit>& hits) {
  ring_.read([&](ByteView bytes) {
    const Reading reading = *read_at<Reading>(bytes, 0);
    hits.push_back({.time_ns = reading.time_ns,
                    .cpu = reading.cpu,
                    .value = reading.failure == 0 ? std::optional(reading.value) : std::nullopt,
                    .has_reading = true});
  });
}

}  // namespace weft::recording
