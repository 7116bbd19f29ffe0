#include "outputs/perfetto_stacks.h"

#include <algorithm>

#include "outputs/escape.h"
#include "outputs/frames.h"

namespace weft::outputs {
namespace interned_data {

enum Field : uint8_t {
  kFunctionNames = 5,
  kFrames = 6,
  kCallstacks = 7,
  kMappingPaths = 17,
  kSourcePaths = 18,
  kMappings = 19
};
enum EntryField : uint8_t { kId = 1, kText = 2, kFrameIds = 2 };
enum MappingField : uint8_t { kPathParts = 7 };
enum FrameField : uint8_t { kFunction = 2, kMapping = 3, kOffset = 4, kSourcePath = 5, kLine = 6 };

}  // namespace interned_data

uint64_t PerfettoStacks::intern_text(uint32_t field, const std::string& text) {
  const auto [entry, is_new] = texts_.try_emplace({field, text}, last_id_ + 1);
  if (!is_new) return entry->second;
  packets_.intern([&](PerfettoPackets::Message& data) {
    PerfettoPackets::Message message(data, field);
    message.add_uint64(interned_data::kId, ++last_id_);
    message.add_string(interned_data::kText, escape_for_terminal(text));
  });
  return last_id_;
}

uint64_t PerfettoStacks::intern_mapping(const trace::Symbol& symbol) {
  const std::string& path = symbol.path.empty() ? symbol.module : symbol.path;
  uint64_t& id = mappings_[symbol.build_id + path];
  if (id != 0) return id;
  // Perfetto puts a slash before each part.
  const uint64_t part = intern_text(interned_data::kMappingPaths, path.substr(path.starts_with('/') ? 1 : 0));
  packets_.intern([&](PerfettoPackets::Message& data) {
    PerfettoPackets::Message mapping(data, interned_data::kMappings);
    mapping.add_uint64(interned_data::kId, id = ++last_id_);
    mapping.add_uint64(interned_data::kPathParts, part);
  });
  return id;
}

const std::vector<uint64_t>& PerfettoStacks::intern_frames(const analysis::SymbolNames& names,
                                                           trace::AddressSpaceId space, uint64_t word) {
  std::vector<uint64_t>& ids = frames_[{space, word}];
  if (!ids.empty()) return ids;
  const trace::Symbol* known = names.find(space, word);
  const trace::Symbol symbol = known != nullptr ? *known : analysis::nameless_symbol(word);
  const uint64_t mapping = intern_mapping(symbol);
  for (size_t index = 0; index < symbol.functions.size(); index++) {
    const uint64_t function = intern_text(interned_data::kFunctionNames, symbol.functions[index]);
    const trace::SourceLine* line = line_of(symbol, index);
    const uint64_t file = line != nullptr ? intern_text(interned_data::kSourcePaths, line->file) : 0;
    packets_.intern([&](PerfettoPackets::Message& data) {
      PerfettoPackets::Message frame(data, interned_data::kFrames);
      frame.add_uint64(interned_data::kId, ids.emplace_back(++last_id_));
      frame.add_uint64(interned_data::kFunction, function);
      frame.add_uint64(interned_data::kMapping, mapping);
      frame.add_uint64(interned_data::kOffset, symbol.file_address.value);
      if (line == nullptr) return;
      frame.add_uint64(interned_data::kSourcePath, file);
      frame.add_uint32(interned_data::kLine, line->line);
    });
  }
  return ids;
}

uint64_t PerfettoStacks::intern(const analysis::SymbolNames& names, trace::AddressSpaceId space,
                                ByteView words) {
  std::vector<uint64_t> frames;
  for (ByteReader reader(words); reader.remaining() >= sizeof(uint64_t);)
    std::ranges::copy(intern_frames(names, space, reader.read<uint64_t>()), std::back_inserter(frames));
  std::ranges::reverse(frames);
  uint64_t& id = callstacks_[frames];
  if (id != 0) return id;
  packets_.intern([&](PerfettoPackets::Message& data) {
    PerfettoPackets::Message callstack(data, interned_data::kCallstacks);
    callstack.add_uint64(interned_data::kId, id = ++last_id_);
    for (const uint64_t frame : frames) callstack.add_uint64(interned_data::kFrameIds, frame);
  });
  return id;
}

}  // namespace weft::outputs
