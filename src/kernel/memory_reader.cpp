#include "kernel/memory_reader.h"

#include <bpf/bpf.h>

#include <algorithm>
#include <array>

#include "kernel/probes/attachment.h"
#include "kernel/refusals.h"

namespace weft::kernel {
namespace {

// Its two arguments are an address and a size. It copies those bytes to the map, and gives 0 if it could.
std::vector<bpf_insn> copying_program(int page) {
  using namespace codegen::ebpf;
  Assembler code;
  const Assembler::Label done = code.new_label();
  code.load(r3, {r1, 0});
  code.load(r2, {r1, 8});
  code.move(r0, 1);
  code.jump_if(r2, BPF_JGT, static_cast<int32_t>(kPageSize), done);
  code.move_map_value(r1, page, 0);
  code.call(BPF_FUNC_probe_read_kernel);
  code.bind(done);
  code.exit();
  return code.finish();
}

}  // namespace

Result<MemoryReader> MemoryReader::open() {
  const int page = bpf_map_create(BPF_MAP_TYPE_ARRAY, "weft_page", sizeof(uint32_t), kPageSize, 1, nullptr);
  if (page < 0) return explain_bpf_failure("weft_page", -page, "");
  MemoryReader reader;
  reader.page_ = Descriptor(page);
  reader.program_ = WEFT_TRY(load_program(BPF_PROG_TYPE_RAW_TRACEPOINT, copying_program(page)));
  return reader;
}

Bytes MemoryReader::read(uint64_t address, size_t size) const {
  Bytes bytes;
  std::array<uint8_t, kPageSize> page{};
  while (bytes.size() < size) {
    const uint64_t next = address + bytes.size();
    const std::array<uint64_t, 2> range = {next, std::min(size - bytes.size(), kPageSize - next % kPageSize)};
    bpf_test_run_opts run{.sz = sizeof run, .ctx_in = range.data(), .ctx_size_in = sizeof range};
    const uint32_t key = 0;
    if (bpf_prog_test_run_opts(program_.get(), &run) != 0 || run.retval != 0) break;
    if (bpf_map_lookup_elem(page_.get(), &key, page.data()) != 0) break;
    append(bytes, ByteView(page).first(range[1]));
  }
  return bytes;
}

}  // namespace weft::kernel
