#include "features/profile/perf_records.h"

#include <asm/perf_regs.h>
#include <sys/sysmacros.h>

#include <ctime>

namespace weft::profiling {
namespace {

// Ends every record but a sample, which starts with it.
struct RecordOrigin {
  int32_t pid;
  int32_t tid;
  uint64_t time_ns;
};

struct MappingRecord {
  int32_t pid;
  int32_t tid;
  uint64_t address;
  uint64_t size;
  uint64_t offset;
  uint32_t device_major;
  uint32_t device_minor;
  uint64_t inode;
  uint64_t inode_generation;
  uint32_t protection;
  uint32_t flags;
};

struct TaskRecord {
  int32_t pid;
  int32_t parent_pid;
  int32_t tid;
  int32_t parent_tid;
};

Observation decode_sample(ByteReader& reader, const perf_event_attr& attributes) {
  const auto origin = reader.read<RecordOrigin>();
  RawSample sample{attributes.freq ? reader.read<uint64_t>() : attributes.sample_period};
  for (auto count = reader.read<uint64_t>(); count > 0 && !reader.failed(); count--) {
    const auto address = reader.read<uint64_t>();
    if (address < PERF_CONTEXT_MAX) sample.kernel_stack.push_back(address);
  }
  if (const auto abi = reader.read<uint64_t>(); abi != PERF_SAMPLE_REGS_ABI_NONE) {
    sample.user = reader.read<stacks::Unwinder::Registers>();
    sample.is_32_bit = abi == PERF_SAMPLE_REGS_ABI_32;
  }
  if (const ByteView room = reader.take(reader.read<uint64_t>()); !room.empty()) {
    const ByteView copied = room.first(std::min(reader.read<uint64_t>(), room.size()));
    sample.user_stack.assign(copied.data(), copied.data() + copied.size());
  }
  return {origin.time_ns, origin.pid, origin.tid, std::move(sample)};
}

Observation decode_mapping(ByteReader& reader, uint64_t time_ns) {
  constexpr std::string_view kDeleted = " (deleted)";
  const auto record = reader.read<MappingRecord>();
  std::string_view path = reader.c_string();
  const bool is_deleted = path.ends_with(kDeleted);
  if (is_deleted) path.remove_suffix(kDeleted.size());
  const RuntimeAddress begin(record.address);
  return {time_ns, record.pid, record.tid,
          CodeMapped{{.range = {begin, begin + record.size},
                      .executable = true,
                      .offset = record.offset,
                      .device = makedev(record.device_major, record.device_minor),
                      .inode = record.inode,
                      .path = std::string(path == "//anon" ? "" : path),
                      .deleted = is_deleted}}};
}

}  // namespace

void ask_for_records(perf_event_attr& attributes) {
  attributes.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
  attributes.sample_id_all = attributes.task = attributes.use_clockid = 1;
  attributes.clockid = CLOCK_MONOTONIC;
  if (attributes.sample_period == 0) return;
  attributes.sample_type |= PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
  // Asked for its period, a software event with a fixed one would be sampled at every occurrence.
  if (attributes.freq) attributes.sample_type |= PERF_SAMPLE_PERIOD;
  attributes.exclude_callchain_user = 1;
  attributes.sample_regs_user =
      1U << PERF_REG_X86_BX | 1U << PERF_REG_X86_BP | 1U << PERF_REG_X86_SP | 1U << PERF_REG_X86_IP;
  attributes.sample_stack_user = kStackCopySize;
  attributes.mmap = attributes.mmap2 = attributes.comm = attributes.comm_exec = 1;
}

std::optional<Observation> decode_record(ByteView record, const perf_event_attr& attributes) {
  ByteReader reader(record);
  const auto header = reader.read<perf_event_header>();
  const auto origin = read_at<RecordOrigin>(record, record.size() - sizeof(RecordOrigin));
  if (!origin) return std::nullopt;
  switch (header.type) {
    case PERF_RECORD_SAMPLE:
      return decode_sample(reader, attributes);
    case PERF_RECORD_MMAP2:
      return decode_mapping(reader, origin->time_ns);
    case PERF_RECORD_COMM:
      return Observation{
          origin->time_ns, reader.read<int32_t>(), reader.read<int32_t>(),
          Renamed{std::string(reader.c_string()), (header.misc & PERF_RECORD_MISC_COMM_EXEC) != 0}};
    case PERF_RECORD_FORK: {
      const auto task = reader.read<TaskRecord>();
      return Observation{origin->time_ns, task.pid, task.tid, Forked{task.parent_pid, task.parent_tid}};
    }
    case PERF_RECORD_EXIT: {
      const auto task = reader.read<TaskRecord>();
      return Observation{origin->time_ns, task.pid, task.tid, Exited{}};
    }
    case PERF_RECORD_LOST:
      return Observation{origin->time_ns, 0, 0, Lapse{}};
    default:
      return std::nullopt;
  }
}

}  // namespace weft::profiling
