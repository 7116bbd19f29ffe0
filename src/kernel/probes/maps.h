// The maps that the kernel probes of one recording share.
#pragma once

#include "base/descriptor.h"
#include "base/mapping.h"
#include "codegen/ebpf/program.h"
#include "kernel/bpf_ring.h"

namespace weft::kernel {

class ProbeMaps {
 public:
  static Result<ProbeMaps> create();

  // Makes the maps that the program needs and that are not there yet. Take its environment afterwards.
  Result<void> provide_for(const ir::Program& program, uint64_t ring_size);
  Result<void> provide_for_calls();
  // The caller keeps it for as long as its programs are being loaded.
  static Result<Descriptor> create_frames(uint32_t frame_size, size_t count);
  [[nodiscard]] codegen::ebpf::ProgramSetup environment() const;

  [[nodiscard]] codegen::ebpf::Control& control() const {
    return control_memory_.as<codegen::ebpf::Control>();
  }
  // Visits each record with its thread, and may change it.
  Source::Progress read_events(const std::function<void(codegen::ebpf::EventPrefix, Bytes&)>& visit);
  [[nodiscard]] Result<std::vector<trace::Aggregate>> read_tables() const;
  [[nodiscard]] std::vector<ir::MapContents> read_maps() const;
  // For a probe that was refused after all: their ids will be used again, perhaps for other shapes.
  void keep_maps_below(size_t count);
  [[nodiscard]] size_t map_count() const { return owned_maps_.size(); }
  // Frees the tables of the probes that `is_gone`, and returns what they held.
  std::vector<trace::Aggregate> take_tables(const std::function<bool(uint32_t probe)>& is_gone);
  void empty_tables();
  void forget_calls();

 private:
  struct OwnedTable {
    trace::Aggregation aggregation;
    uint32_t key_size = 0;  // 0 without `by`
    Descriptor map;
  };

  Result<void> add_table(const trace::Aggregation& aggregation, const ir::RecordShape& keys);

  Descriptor control_;
  Mapping control_memory_;
  Descriptor ring_;
  std::optional<BpfRing> ring_reader_;
  Descriptor calls_;
  std::map<uint32_t, OwnedTable> owned_tables_;  // by their numbers
  std::map<uint32_t, codegen::ebpf::TableMap> tables_;
  std::vector<std::pair<ir::MapShape, Descriptor>> owned_maps_;
  std::map<uint32_t, int> maps_;
  Bytes record_;
};

}  // namespace weft::kernel
