#include "symbols/dwarf/location_lists.h"

namespace weft::symbols {
namespace {

struct ListEntry {
  uint64_t begin = 0;
  uint64_t end = 0;
  ByteView expression;
};

class ListReader {
 public:
  ListReader(const Unit& unit, ByteView section, uint64_t offset)
      : unit_(unit), reader_(section), base_(unit.base_address()) {
    reader_.take(offset);
  }

  std::optional<ListEntry> next() {
    std::optional<ListEntry> entry;
    while (!entry && !has_ended_ && !reader_.failed()) {
      entry = unit_.version() < 5 && !unit_.is_split() ? read_pair() : read_coded();
    }
    if (!entry) return std::nullopt;
    entry->expression = reader_.take(unit_.version() < 5 ? reader_.read<uint16_t>() : reader_.uleb128());
    return entry;
  }

  [[nodiscard]] ByteView fallback() const { return fallback_; }

 private:
  std::optional<ListEntry> read_pair() {
    const auto begin = reader_.read<uint64_t>();
    const auto end = reader_.read<uint64_t>();
    has_ended_ = begin == 0 && end == 0;
    if (begin == UINT64_MAX) base_ = end;
    if (has_ended_ || begin == UINT64_MAX) return std::nullopt;
    return ListEntry{base_ + begin, base_ + end};
  }

  // Version 5's entries. Split version 4 has the first four kinds, with a fixed-size length.
  std::optional<ListEntry> read_coded() {
    const auto indexed = [&] { return unit_.indexed_address(reader_.uleb128()); };
    switch (reader_.read<uint8_t>()) {
      case DW_LLE_base_addressx:
        base_ = indexed();
        return std::nullopt;
      case DW_LLE_base_address:
        base_ = reader_.read<uint64_t>();
        return std::nullopt;
      case DW_LLE_default_location:
        fallback_ = reader_.take(reader_.uleb128());
        return std::nullopt;
      case DW_LLE_startx_endx:
        return ListEntry{indexed(), indexed()};
      case DW_LLE_offset_pair:
        return ListEntry{base_ + reader_.uleb128(), base_ + reader_.uleb128()};
      case DW_LLE_start_end:
        return ListEntry{reader_.read<uint64_t>(), reader_.read<uint64_t>()};
      case DW_LLE_startx_length:
        return with_length(indexed());
      case DW_LLE_start_length:
        return with_length(reader_.read<uint64_t>());
      default:
        has_ended_ = true;
        return std::nullopt;
    }
  }

  ListEntry with_length(uint64_t begin) {
    return {begin, begin + (unit_.version() < 5 ? reader_.read<uint32_t>() : reader_.uleb128())};
  }

  const Unit& unit_;
  ByteReader reader_;
  uint64_t base_;
  ByteView fallback_;
  bool has_ended_ = false;
};

uint64_t list_offset(const Unit& unit, const Die& die, const Dwarf_Attribute& attribute) {
  if (attribute.form != DW_FORM_loclistx)
    return unit.section_offset(die, attribute.code).value_or(UINT64_MAX);
  const uint64_t header_size = unit.offset_size() == 8 ? 20 : 12;
  const uint64_t table = unit.section_offset(unit.root(), DW_AT_loclists_base).value_or(header_size);
  ByteReader reader(unit.sections().location_lists);
  reader.take(table + unit.bytes_of(attribute).uleb128() * unit.offset_size());
  const uint64_t offset = unit.offset_size() == 8 ? reader.read<uint64_t>() : reader.read<uint32_t>();
  return reader.failed() ? UINT64_MAX : table + offset;
}

ByteView choose_from_list(const Unit& unit, const Die& die, const Dwarf_Attribute& attribute,
                          CodePosition position) {
  const ByteView section = unit.version() >= 5 ? unit.sections().location_lists : unit.sections().locations;
  ListReader list(unit, section, list_offset(unit, die, attribute));
  ByteReader views(section);
  views.take(unit.section_offset(die, DW_AT_GNU_locviews).value_or(section.size()));

  const uint64_t address = position.address.value;
  const std::pair<uint64_t, uint64_t> here(address, position.view);
  ByteView by_view;
  while (const auto entry = list.next()) {
    if (entry->begin <= address && address < entry->end) return entry->expression;
    if (position.is_function_entry && entry->begin == address && entry->end == address)
      return entry->expression;
    const std::pair first(entry->begin, views.uleb128());
    const std::pair last(entry->end, views.uleb128());
    if (first <= here && here < last) by_view = entry->expression;
  }
  return by_view.empty() ? list.fallback() : by_view;
}

}  // namespace

Expression expression_at(DebugInformation& debug, const Die& die, unsigned attribute, CodePosition position) {
  auto found = die.attribute(attribute);
  if (!found) return {};
  const Unit& unit = debug.unit_of(found->cu);
  Dwarf_Block block;
  if (dwarf_formblock(&*found, &block) == 0) return {{block.data, block.length}, &unit};
  // A list belongs to one copy of the code.
  if (!die.has_own(attribute)) return {};
  return {choose_from_list(unit, die, *found, position), &unit, true};
}

}  // namespace weft::symbols
