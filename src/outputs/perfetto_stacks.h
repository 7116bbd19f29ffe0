// Stacks as Perfetto's interned mappings, frames and callstacks, which become its call-site tables.
#pragma once

#include <map>

#include "analysis/activity.h"
#include "outputs/perfetto_packets.h"

namespace weft::outputs {

class PerfettoStacks {
 public:
  explicit PerfettoStacks(PerfettoPackets& packets) : packets_(packets) {}

  // Outside any event. `words` are those of a value that has Encoding::stack. Returns the callstack's id.
  uint64_t intern(const analysis::SymbolNames& names, trace::AddressSpaceId space, ByteView words);

 private:
  uint64_t intern_text(uint32_t field, const std::string& text);
  uint64_t intern_mapping(const trace::Symbol& symbol);
  // Innermost first.
  const std::vector<uint64_t>& intern_frames(const analysis::SymbolNames& names, trace::AddressSpaceId space,
                                             uint64_t word);

  PerfettoPackets& packets_;
  uint64_t last_id_ = 0;
  std::map<std::pair<uint32_t, std::string>, uint64_t> texts_;
  std::map<std::string, uint64_t> mappings_;
  std::map<std::pair<trace::AddressSpaceId, uint64_t>, std::vector<uint64_t>> frames_;
  std::map<std::vector<uint64_t>, uint64_t> callstacks_;
};

}  // namespace weft::outputs
