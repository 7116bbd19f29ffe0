#include "features/profile/address_space.h"

#include <fmt/format.h>
#include <unistd.h>

#include "symbols/code_description.h"
#include "symbols/stack_rules.h"

namespace weft::profiling {
namespace {

using process::MemoryMap;
using symbols::UnwindRow;

constexpr std::string_view kVdsoPath = "[vdso]";
// Generated code can have any number of addresses.
constexpr size_t kMostPlaces = 1 << 20;
constexpr uint64_t kLongestStartupCode = 128;

bool is_same_code(const MemoryMap& left, const MemoryMap& right) {
  return left.inode == right.inode && left.path == right.path &&
         (left.inode == 0 || left.range.begin - left.offset == right.range.begin - right.offset);
}

bool is_startup_code(const symbols::Module& module, FileAddress address) {
  const symbols::CodeUnit* unit = module.code_unit_at(address);
  return module.entry_point().value != 0 && address - module.entry_point() < kLongestStartupCode &&
         (unit == nullptr || unit->range.begin == module.entry_point());
}

// A module that is too large to work out still has rules where the ABI gives them.
UnwindRow rule_at(const symbols::Module& module, FileAddress address) {
  const UnwindRow row = symbols::stack_rule_at(module, address);
  if (row.base != UnwindRow::Base::unknown) return row;
  if (is_startup_code(module, address)) return {address, UnwindRow::Base::outermost};
  const symbols::CodeUnit* unit = module.code_unit_at(address);
  return unit != nullptr && unit->range.begin == address ? UnwindRow{address, UnwindRow::Base::rsp, 8} : row;
}

// All 64-bit processes have the same, and weft's own cannot go away.
std::optional<MemoryMap> own_vdso() {
  const Result<std::vector<MemoryMap>> maps = process::read_maps(getpid());
  for (const MemoryMap& map : maps ? *maps : std::vector<MemoryMap>()) {
    if (map.path == kVdsoPath) return map;
  }
  return std::nullopt;
}

}  // namespace

AddressSpace AddressSpace::copy() const {
  AddressSpace space(*resources_);
  space.regions_ = regions_;
  return space;
}

bool AddressSpace::has(const MemoryMap& map) const {
  const auto found = regions_.upper_bound(map.range.begin);
  if (found == regions_.end()) return false;
  const MemoryMap& known = found->second.map;
  return known.range.begin <= map.range.begin && map.range.end <= known.range.end && is_same_code(known, map);
}

bool AddressSpace::has_code_at(uint64_t address) const {
  const auto found = regions_.upper_bound(RuntimeAddress(address));
  return found != regions_.end() && found->second.map.range.contains(RuntimeAddress(address));
}

void AddressSpace::add(const MemoryMap& map) {
  bool replaces_named_code = false;
  for (auto next = regions_.upper_bound(map.range.begin);
       next != regions_.end() && next->second.map.range.overlaps(map.range);) {
    const Region old = std::move(regions_.extract(next++).mapped());
    replaces_named_code |= old.was_opened && !is_same_code(old.map, map);
    if (old.map.range.begin < map.range.begin)
      (regions_[map.range.begin] = old).map.range.end = map.range.begin;
    if (old.map.range.end <= map.range.end) continue;
    MemoryMap& rest = (regions_[old.map.range.end] = old).map;
    rest.offset += map.range.end - rest.range.begin;
    rest.range.begin = map.range.end;
  }
  regions_[map.range.end] = {map};
  if (!replaces_named_code) return;
  id_ = resources_->next_id++;
  places_.clear();
}

void AddressSpace::open(Region& region, int32_t pid) const {
  region.was_opened = true;
  if (region.map.inode != 0) {
    const auto loaded = resources_->images.image_at(process::live_thread_of(pid), region.map);
    if (loaded) region.image = loaded->image;
  } else if (region.map.path == kVdsoPath && region.map.range.begin.value > UINT32_MAX) {
    static const std::optional<MemoryMap> own = own_vdso();
    const auto loaded = own ? resources_->images.image_at(getpid(), *own) : std::nullopt;
    if (loaded)
      region.image = {loaded->image.module,
                      {loaded->image.bias.value + (region.map.range.begin - own->range.begin)}};
  }
}

Place AddressSpace::describe(Region& region, RuntimeAddress address, int32_t pid,
                             trace::Symbol& symbol) const {
  if (!region.was_opened) open(region, pid);
  if (!region.image) {
    const std::string& path = region.map.path;
    symbol.module = path.empty() ? "[generated]" : path.substr(path.rfind('/') + 1);
    symbol.functions = {symbol.module.starts_with('[') ? symbol.module : '[' + symbol.module + ']'};
    return {region.map.inode == 0 || path.starts_with("/memfd:") ? Place::Kind::generated
                                                                 : Place::Kind::in_file};
  }
  const symbols::Module& module = *region.image->module;
  const FileAddress in_file = region.image->bias.to_file(address);
  const UnwindRow row = rule_at(module, in_file);
  symbol = symbols::describe_code(module, in_file);
  // A handler returns to the first byte of its stub, with no call before it.
  if (row.base == UnwindRow::Base::signal_frame) symbol.functions = {"[signal]"};
  if (symbol.functions.empty() && is_startup_code(module, in_file)) symbol.functions = {"_start"};
  const bool has_name = !symbol.functions.empty();
  if (!has_name) {
    const FileAddress start = symbol.code.size() != 0
                                  ? symbol.code.begin
                                  : symbols::inferred_function_at(module, in_file).value_or(in_file);
    symbol.functions = {fmt::format("{}+{:#x}", symbol.module, start.value)};
  }
  return {Place::Kind::in_file, has_name, row};
}

Place AddressSpace::place_at(uint64_t address, int32_t pid, kernel::SourceOutput& output) {
  if (const auto known = places_.find(address); known != places_.end()) return known->second;
  trace::Symbol symbol{.functions = {"[unknown]"}, .module = "[unknown]"};
  Place place;
  if (has_code_at(address)) {
    place =
        describe(regions_.upper_bound(RuntimeAddress(address))->second, RuntimeAddress(address), pid, symbol);
    if (places_.size() == kMostPlaces) places_.clear();
    places_[address] = place;
  }
  symbol.space = id_;
  symbol.address = RuntimeAddress(address);
  output.name(symbol);
  return place;
}

}  // namespace weft::profiling
