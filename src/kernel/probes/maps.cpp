#include "kernel/probes/maps.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include <algorithm>

#include "trace/aggregate_rows.h"
#include "trace/records.h"

namespace weft::kernel {
namespace {

namespace ebpf = codegen::ebpf;

constexpr uint32_t kMostCallsInProgress = 16384;
// A table's rows are allocated up front: a probe may run where nothing can be allocated.
constexpr uint32_t kMostRows = 65536;
constexpr uint32_t kTableBytes = 16 << 20;

Result<Descriptor> create_map(bpf_map_type type, const char* name, size_t key_size, size_t value_size,
                              size_t entries, uint32_t flags = 0) {
  const bpf_map_create_opts options{.sz = sizeof options, .map_flags = flags};
  const int map = bpf_map_create(type, name, static_cast<uint32_t>(key_size),
                                 static_cast<uint32_t>(value_size), static_cast<uint32_t>(entries), &options);
  if (map < 0) return explain_bpf_failure(name, -map, "");
  return Descriptor(map);
}

// `parts` holds one Row, or one for each CPU.
trace::AggregateRow merged_row(const trace::Aggregation& aggregation, ByteView parts) {
  const size_t size = ebpf::row_size(aggregation.kind);
  trace::AggregateRow merged;
  for (size_t offset = 0; offset < parts.size(); offset += size) {
    ebpf::MapRow part{};
    std::memcpy(&part, &parts[offset], size);
    trace::AggregateRow row{
        .count = part.count,
        .value = part.value ^ ebpf::value_mask(aggregation),
        .buckets = {part.buckets, part.buckets + bucket_count(row_kind_of(aggregation.kind))}};
    if (row.count != 0)
      merged.count == 0 ? void(merged = std::move(row)) : merge_row(aggregation, merged, row);
  }
  return merged;
}

Result<std::vector<trace::AggregateRow>> read_rows(int map, const trace::Aggregation& aggregation,
                                                   uint32_t key_size) {
  const int copies = key_size != 0 ? 1 : libbpf_num_possible_cpus();
  if (copies < 0) return explain_bpf_failure("a table", -copies, "");
  Bytes parts(static_cast<size_t>(copies) * ebpf::row_size(aggregation.kind));
  Bytes key(std::max<size_t>(key_size, sizeof(uint32_t)));
  std::vector<trace::AggregateRow> rows;
  for (const void* last = nullptr; bpf_map_get_next_key(map, last, key.data()) == 0; last = key.data()) {
    if (bpf_map_lookup_elem(map, key.data(), parts.data()) != 0) return system_error("bpf");
    trace::AggregateRow row = merged_row(aggregation, parts);
    if (key_size != 0) row.key.assign(key.begin(), key.begin() + trace::frame_of(key).size);
    if (row.count != 0) rows.push_back(std::move(row));
  }
  return rows;
}

// Programs may be adding keys meanwhile, so those that are there are listed first.
void delete_keys(int map, size_t key_size, size_t most) {
  std::vector<Bytes> keys;
  Bytes key(key_size);
  while (keys.size() < most &&
         bpf_map_get_next_key(map, keys.empty() ? nullptr : keys.back().data(), key.data()) == 0)
    keys.push_back(key);
  for (const Bytes& listed : keys) bpf_map_delete_elem(map, listed.data());
}

}  // namespace

Result<ProbeMaps> ProbeMaps::create() {
  ProbeMaps maps;
  maps.control_ = WEFT_TRY(create_map(BPF_MAP_TYPE_ARRAY, "weft_control", sizeof(uint32_t),
                                      sizeof(ebpf::Control), 1, BPF_F_MMAPABLE));
  maps.control_memory_ = WEFT_TRY(Mapping::shared(maps.control_.get(), 0, sizeof(ebpf::Control)));
  return maps;
}

Result<void> ProbeMaps::provide_for(const ir::Program& program, uint64_t ring_size) {
  if (!ring_ && std::ranges::count(program.instructions, ir::Op::end_event, &ir::Instruction::op) != 0) {
    const uint32_t size = BpfRing::size_for(ring_size);
    ring_ = WEFT_TRY(create_map(BPF_MAP_TYPE_RINGBUF, "weft_events", 0, 0, size));
    ring_reader_.emplace(WEFT_TRY(BpfRing::open(ring_.get(), size)));
  }
  for (const trace::Aggregation& aggregation : program.aggregations) {
    if (tables_.contains(aggregation.schema)) continue;
    WEFT_TRY(add_table(aggregation,
                       *std::ranges::find(program.records, aggregation.schema, &ir::RecordShape::schema)));
  }
  for (const ir::MapShape& shape : program.maps) {
    if (maps_.contains(shape.id)) continue;
    const uint32_t key_size = shape.offset_of(shape.keys.size());
    const uint32_t value_size = shape.greatest_value_size();
    const uint32_t entries =
        shape.keys.empty() ? 1 : std::min(kMostRows, kTableBytes / (key_size + value_size));
    owned_maps_.emplace_back(
        shape, WEFT_TRY(create_map(BPF_MAP_TYPE_HASH, "weft_map", key_size, value_size, entries)));
    maps_[shape.id] = owned_maps_.back().second.get();
  }
  return {};
}

Result<void> ProbeMaps::add_table(const trace::Aggregation& aggregation, const ir::RecordShape& keys) {
  if (tables_.size() == ebpf::kMaxTables)
    return error("kernel.too_many_aggregations", {{"limit", ebpf::kMaxTables}});
  const uint32_t row_size = ebpf::row_size(aggregation.kind);
  const uint32_t key_size = keys.has_fields ? keys.max_size : 0;
  Descriptor map = WEFT_TRY(
      keys.has_fields ? create_map(BPF_MAP_TYPE_HASH, "weft_table", key_size, row_size,
                                   std::min(kMostRows, kTableBytes / (key_size + row_size)))
                      : create_map(BPF_MAP_TYPE_PERCPU_ARRAY, "weft_total", sizeof(uint32_t), row_size, 1));
  uint32_t number = 0;
  while (owned_tables_.contains(number)) number++;
  tables_[aggregation.schema] = {map.get(), number};
  owned_tables_[number] = {aggregation, key_size, std::move(map)};
  return {};
}

// Some calls never return, so the oldest entries make room.
Result<void> ProbeMaps::provide_for_calls() {
  if (calls_) return {};
  calls_ = WEFT_TRY(create_map(BPF_MAP_TYPE_LRU_HASH, "weft_calls", sizeof(ebpf::CallKey),
                               sizeof(ebpf::SavedCall), kMostCallsInProgress));
  return {};
}

Result<Descriptor> ProbeMaps::create_frames(uint32_t frame_size, size_t count) {
  return create_map(BPF_MAP_TYPE_PERCPU_ARRAY, "weft_frames", sizeof(uint32_t), frame_size, count);
}

ebpf::ProgramSetup ProbeMaps::environment() const {
  return {.control = control_.get(),
          .ring = ring_.get(),
          .calls = calls_.get(),
          .tables = &tables_,
          .maps = &maps_};
}

Source::Progress ProbeMaps::read_events(const std::function<void(ebpf::EventPrefix, Bytes&)>& visit) {
  if (!ring_reader_) return {UINT64_MAX};
  return ring_reader_->read([&](ByteView event) {
    const ByteView record = event.subspan(sizeof(ebpf::EventPrefix));
    record_.assign(record.begin(), record.begin() + trace::frame_of(record).size);
    visit(*read_at<ebpf::EventPrefix>(event, 0), record_);
  });
}

Result<std::vector<trace::Aggregate>> ProbeMaps::read_tables() const {
  std::vector<trace::Aggregate> aggregates;
  for (const auto& [number, table] : owned_tables_) {
    std::vector<trace::AggregateRow> rows =
        WEFT_TRY(read_rows(table.map.get(), table.aggregation, table.key_size));
    aggregates.push_back({table.aggregation, std::move(rows), control().dropped[number]});
  }
  return aggregates;
}

// A batch has whole buckets, so it gives no key twice while programs delete others.
std::vector<ir::MapContents> ProbeMaps::read_maps() const {
  constexpr uint32_t kEntriesAtOnce = 1024;
  std::vector<ir::MapContents> all;
  for (const auto& [shape, map] : owned_maps_) {
    ir::MapContents& contents = all.emplace_back(ir::MapContents{shape});
    const size_t key_size = shape.offset_of(shape.keys.size());
    const size_t value_size = shape.greatest_value_size();
    Bytes keys(kEntriesAtOnce * key_size);
    Bytes values(kEntriesAtOnce * value_size);
    uint64_t place = 0;
    for (int failure = 0; failure == 0;) {
      uint32_t count = kEntriesAtOnce;
      failure = bpf_map_lookup_batch(map.get(), &place, &place, keys.data(), values.data(), &count, nullptr);
      for (size_t index = 0; index < count && (failure == 0 || failure == -ENOENT); index++) {
        contents.add(0, ByteView(keys).subspan(index * key_size, key_size),
                     ByteView(values).subspan(index * value_size, value_size),
                     {monotonic_ns(), control().pauses}, true);
      }
    }
  }
  return all;
}

void ProbeMaps::keep_maps_below(size_t count) {
  for (; owned_maps_.size() > count; owned_maps_.pop_back()) maps_.erase(owned_maps_.back().first.id);
}

std::vector<trace::Aggregate> ProbeMaps::take_tables(const std::function<bool(uint32_t probe)>& is_gone) {
  std::vector<trace::Aggregate> aggregates;
  std::erase_if(owned_tables_, [&](const auto& entry) {
    const OwnedTable& table = entry.second;
    if (!is_gone(table.aggregation.probe)) return false;
    Result<std::vector<trace::AggregateRow>> rows =
        read_rows(table.map.get(), table.aggregation, table.key_size);
    if (!rows) return false;  // read_tables() will say why
    aggregates.push_back(
        {table.aggregation, std::move(*rows), std::exchange(control().dropped[entry.first], 0)});
    tables_.erase(table.aggregation.schema);
    return true;
  });
  return aggregates;
}

void ProbeMaps::empty_tables() {
  const Bytes zeros(static_cast<size_t>(std::max(libbpf_num_possible_cpus(), 1)) * sizeof(ebpf::MapRow));
  constexpr uint32_t kOnlyKey = 0;
  for (const auto& [number, table] : owned_tables_) {
    if (table.key_size != 0) {
      delete_keys(table.map.get(), table.key_size, kMostRows);
    } else {
      bpf_map_update_elem(table.map.get(), &kOnlyKey, zeros.data(), BPF_ANY);
    }
    control().dropped[number] = 0;
  }
}

void ProbeMaps::forget_calls() {
  if (calls_) delete_keys(calls_.get(), sizeof(ebpf::CallKey), kMostCallsInProgress);
}

}  // namespace weft::kernel
