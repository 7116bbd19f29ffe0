#include "symbols/dwarf/location_lists.h"

#include <algorithm>
#include <vector>

namespace weft::symbols {
namespace {

struct ListEntry {
  uint64_t begin = 0;
  uint64_t end = 0;
  ByteView expression;
  uint64_t begin_view = 0;
  uint64_t end_view = 0;

  [[nodiscard]] bool covers(uint64_t address, uint64_t view) const {
    const std::pair here(address, view);
    return std::pair(begin, begin_view) <= here && here < std::pair(end, end_view);
  }
};

// Under -gvariable-location-views=incompat5, the views are in the list itself.
constexpr uint8_t kViewPairEntry = 9;
constexpr uint64_t kLastView = UINT64_MAX;

class ListReader {
 public:
  ListReader(const Unit& unit, ByteView section, uint64_t offset, std::optional<uint64_t> views_offset)
      : unit_(unit), reader_(section), views_(section), base_(unit.base_address()) {
    reader_.take(offset);
    views_.take(views_offset.value_or(section.size()));
  }

  std::optional<ListEntry> next() {
    std::optional<ListEntry> entry;
    while (!entry && !has_ended_ && !reader_.failed()) {
      entry = unit_.version() < 5 && !unit_.is_split() ? read_pair() : read_coded();
    }
    if (!entry) return std::nullopt;
    entry->expression = reader_.take(unit_.version() < 5 ? reader_.read<uint16_t>() : reader_.uleb128());
    entry->begin_view = views_.uleb128();
    entry->end_view = views_.uleb128();
    return entry;
  }

  [[nodiscard]] ByteView fallback() const { return fallback_; }
  [[nodiscard]] bool is_malformed() const { return reader_.failed(); }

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
      case kViewPairEntry: {
        ByteReader pair = reader_;
        reader_.uleb128();
        reader_.uleb128();
        views_ = ByteReader(pair.take(reader_.offset() - pair.offset()));
        return std::nullopt;
      }
      case DW_LLE_end_of_list:
        has_ended_ = true;
        return std::nullopt;
      default:
        reader_.take(UINT64_MAX);
        return std::nullopt;
    }
  }

  ListEntry with_length(uint64_t begin) {
    return {begin, begin + (unit_.version() < 5 ? reader_.read<uint32_t>() : reader_.uleb128())};
  }

  const Unit& unit_;
  ByteReader reader_;
  ByteReader views_;
  uint64_t base_;
  ByteView fallback_;
  bool has_ended_ = false;
};

uint64_t header_size_of(const Unit& unit) { return unit.offset_size() == 8 ? 20 : 12; }

// In a .dwo file of version 5, GCC counts from the end of the section's header.
std::optional<uint64_t> views_offset(const Unit& unit, const Die& die) {
  const std::optional<uint64_t> offset = unit.section_offset(die, DW_AT_GNU_locviews);
  return offset && unit.is_split() && unit.version() >= 5 ? *offset + header_size_of(unit) : offset;
}

uint64_t list_offset(const Unit& unit, const Die& die, const Dwarf_Attribute& attribute) {
  if (attribute.form != DW_FORM_loclistx)
    return unit.section_offset(die, attribute.code).value_or(UINT64_MAX);
  const uint64_t table = unit.section_offset(unit.root(), DW_AT_loclists_base).value_or(header_size_of(unit));
  ByteReader reader(unit.sections().location_lists);
  reader.take(table + unit.bytes_of(attribute).uleb128() * unit.offset_size());
  const uint64_t offset = unit.offset_size() == 8 ? reader.read<uint64_t>() : reader.read<uint32_t>();
  return reader.failed() ? UINT64_MAX : table + offset;
}

// The views to try, best first.
std::vector<uint64_t> views_to_try(const Die& die, CodePosition position) {
  if (!position.starts_call) return {position.view ? *position.view : kLastView};
  const uint64_t entry = position.view.value_or(0);
  // A parameter may be bound only after the entry's mark, but before the first statement.
  if (die.tag() == DW_TAG_formal_parameter) return {entry, entry + 1};
  return {entry, kLastView};
}

DwarfExpression choose_from_list(const Unit& unit, const Die& die, const Dwarf_Attribute& attribute,
                                 CodePosition position) {
  const ByteView section = unit.version() >= 5 ? unit.sections().location_lists : unit.sections().locations;
  ListReader list(unit, section, list_offset(unit, die, attribute), views_offset(unit, die));
  const uint64_t address = position.address.value;
  std::vector<uint64_t> views = views_to_try(die, position);
  std::optional<ByteView> chosen;
  while (const std::optional<ListEntry> entry = views.empty() ? std::nullopt : list.next()) {
    // Without views, GCC gives a parameter that is overwritten at once an empty range.
    const bool is_empty_at_entry = position.is_function_entry && position.starts_call &&
                                   entry->begin == address && entry->end == address && entry->end_view == 0;
    const auto covered = std::ranges::find_if(
        views, [&](uint64_t view) { return is_empty_at_entry || entry->covers(address, view); });
    if (covered == views.end()) continue;
    chosen = entry->expression;
    views.erase(covered, views.end());
  }
  return {chosen.value_or(list.fallback()), &unit, true, list.is_malformed()};
}

}  // namespace

DwarfExpression expression_at(DebugInformation& debug, const Die& die, unsigned attribute,
                              CodePosition position) {
  auto found = die.attribute(attribute);
  if (!found) return {};
  const Unit& unit = debug.unit_of(found->cu);
  Dwarf_Block block;
  if (dwarf_formblock(&*found, &block) == 0) return {{block.data, block.length}, &unit};
  // A list belongs to one copy of the code.
  if (!die.has_own(attribute)) return {};
  const bool is_list = found->form == DW_FORM_sec_offset || found->form == DW_FORM_loclistx ||
                       (unit.version() < 4 && (found->form == DW_FORM_data4 || found->form == DW_FORM_data8));
  return is_list ? choose_from_list(unit, die, *found, position) : DwarfExpression{.is_malformed = true};
}

}  // namespace weft::symbols
