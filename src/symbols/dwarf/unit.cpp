
#include "symbols/dwarf/debug_information.h"
#include "symbols/sorted.h"

namespace weft::symbols {

Unit::Unit(DebugInformation& owner, Dwarf_CU* unit) : owner_(owner) {
  dwarf_cu_info(unit, &version_, &type_, skeleton_.raw(), nullptr, nullptr, nullptr, &offset_size_);
}

Die Unit::split_root() const {
  Die split;
  if (type_ != DW_UT_skeleton) return split;
  uint64_t id = 0;
  dwarf_cu_info(skeleton_.unit(), nullptr, nullptr, nullptr, nullptr, &id, nullptr, nullptr);
  if (owner_.package_ != nullptr) owner_.package_->show_unit(id);
  dwarf_cu_info(skeleton_.unit(), nullptr, nullptr, nullptr, split.raw(), nullptr, nullptr, nullptr);
  return split;
}

// From 0.191 on, libdw opens a package by itself. Each unit has only a part of each of its sections, so weft
// would read another unit's location lists.
const Die& Unit::root() const {
  return root_.get([&] {
    const Die split = split_root();
    if (!split || owner_.sections_of(split.unit()).is_package) return skeleton_;
    owner_.known_units_[split.unit()] = this;
    return split;
  });
}

bool Unit::is_in_package() const {
  if (type_ != DW_UT_skeleton || is_split()) return false;
  return split_root() || owner_.has_package_;
}

const LineTable& Unit::lines() const {
  return lines_.get([&] {
    const auto offset = section_offset(skeleton_, DW_AT_stmt_list);
    if (!offset) return LineTable();
    return LineTable(owner_.code(), owner_.sections_of(skeleton_.unit()), *offset,
                     skeleton_.text(DW_AT_comp_dir));
  });
}

const NameIndex& Unit::names() const {
  return names_.get([&] { return root(); });
}

const std::vector<Function>& Unit::functions() const {
  return functions_.get([&] {
    std::vector<Function> functions = ranges().empty() ? std::vector<Function>() : read_functions(root());
    // The linker leaves the entries of functions that it dropped.
    std::erase_if(functions, [&](const Function& function) {
      return function.entry().value == 0 || !owner_.code().is_code(function.entry());
    });
    for (Function& function : functions) {
      if (function.ranges().size() == 1 || is_from_gcc()) continue;
      const auto has_prologue = [&](FileRange range) {
        return std::ranges::any_of(lines().rows_in(range),
                                   [](const LineRow& row) { return row.ends_prologue; });
      };
      const auto first = std::ranges::find_if(function.ranges(), has_prologue);
      if (first != function.ranges().end())
        function.start_with(static_cast<size_t>(first - function.ranges().begin()));
    }
    return functions;
  });
}

const Function* Unit::function_at(FileAddress address) const {
  const auto& sorted = function_ranges_.get([&] {
    std::vector<FunctionRange> ranges;
    for (const Function& function : functions()) {
      for (const FileRange range : function.ranges()) ranges.push_back({range, &function});
    }
    sort_by_range(ranges);
    return ranges;
  });
  const FunctionRange* found = find_by_range(sorted, address);
  return found != nullptr ? found->function : nullptr;
}

const DwarfSections& Unit::sections() const { return owner_.sections_of(root().unit()); }

uint64_t Unit::base_address() const {
  Dwarf_Addr address = 0;
  return dwarf_lowpc(skeleton_.raw(), &address) == 0 ? address : 0;
}

uint64_t Unit::indexed_address(uint64_t index) const {
  const auto base = section_offset(skeleton_, version_ >= 5 ? DW_AT_addr_base : DW_AT_GNU_addr_base);
  const ByteView table = owner_.sections_of(skeleton_.unit()).addresses;
  return read_at<uint64_t>(table, base.value_or(0) + index * 8).value_or(0);
}

Die Unit::die_at(uint64_t offset_in_unit) const {
  const uint64_t start = dwarf_dieoffset(root().raw()) - dwarf_cuoffset(root().raw());
  Dwarf_Die found;
  if (dwarf_offdie(dwarf_cu_getdwarf(root().unit()), start + offset_in_unit, &found) == nullptr) return {};
  return Die(found);
}

ByteReader Unit::bytes_of(const Dwarf_Attribute& attribute) const {
  const ByteView info = owner_.sections_of(attribute.cu).info;
  ByteReader reader(info);
  reader.take(reinterpret_cast<uintptr_t>(attribute.valp) - reinterpret_cast<uintptr_t>(info.data()));
  return reader;
}

std::optional<uint64_t> Unit::section_offset(const Die& die, unsigned name) const {
  const auto attribute = die.own_attribute(name);
  if (!attribute) return std::nullopt;
  ByteReader reader = bytes_of(*attribute);
  const uint64_t offset = offset_size_ == 8 ? reader.read<uint64_t>() : reader.read<uint32_t>();
  if (reader.failed()) return std::nullopt;
  return offset;
}

}  // namespace weft::symbols
