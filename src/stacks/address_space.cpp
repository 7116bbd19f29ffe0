#include "stacks/address_space.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "stacks/unwinder.h"
#include "symbols/code_description.h"
#include "symbols/stack_rules.h"

namespace weft::stacks {
namespace {

using process::MemoryMap;
using symbols::UnwindRow;

constexpr std::string_view kVdsoPath = "[vdso]";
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

// All 64-bit processes have the same vDSO. Weft's own can still be read after the target has ended.
std::optional<MemoryMap> own_vdso() {
  const Result<std::vector<MemoryMap>> maps = process::read_maps(getpid());
  for (const MemoryMap& map : maps ? *maps : std::vector<MemoryMap>()) {
    if (map.path == kVdsoPath) return map;
  }
  return std::nullopt;
}

}  // namespace

const AddressSpace::Region* AddressSpace::region_at(RuntimeAddress address) const {
  const auto found = regions_.upper_bound(address);
  return found != regions_.end() && found->second.map.range.contains(address) ? &found->second : nullptr;
}

const LoadedImage* AddressSpace::image_at(RuntimeAddress address) const {
  const Region* region = region_at(address);
  return region != nullptr && region->image ? &*region->image : nullptr;
}

bool AddressSpace::has(const LoadedImage& image) const {
  const LoadedImage* known = image_at(image.range.begin);
  return known != nullptr && known->range == image.range && known->code == image.code;
}

bool AddressSpace::has(const MemoryMap& map) const {
  const Region* known = region_at(map.range.begin);
  return known != nullptr && map.range.end <= known->map.range.end && is_same_code(known->map, map);
}

bool AddressSpace::has_images_of(const AddressSpace& other) const {
  return std::ranges::all_of(other.regions_,
                             [&](const auto& it) { return !it.second.image || has(*it.second.image); });
}

bool AddressSpace::is_generated(RuntimeAddress address) const {
  const Region* region = region_at(address);
  return region != nullptr && !region->image &&
         (region->map.inode == 0 || region->map.path.starts_with("/memfd:"));
}

bool AddressSpace::add(const LoadedImage& image) {
  const size_t replaced =
      std::erase_if(regions_, [&](const auto& it) { return it.second.map.range.overlaps(image.range); });
  regions_[image.range.end] = {{image.range}, true, image};
  return replaced != 0;
}

bool AddressSpace::add(const MemoryMap& map) {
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
  return replaces_named_code;
}

void AddressSpace::open_file_at(RuntimeAddress address, ImageFinder& finder, int32_t pid) {
  if (!contains(address)) return;
  Region& region = regions_.upper_bound(address)->second;
  if (std::exchange(region.was_opened, true)) return;
  if (region.map.inode != 0) {
    region.image = finder.image_at(process::live_thread_of(pid), region.map);
  } else if (region.map.path.empty()) {
    region.image = finder.moved_image_at(process::live_thread_of(pid), address);
  } else if (region.map.path == kVdsoPath && region.map.range.begin.value > UINT32_MAX) {
    static const std::optional<MemoryMap> own = own_vdso();
    region.image = own ? finder.image_at(getpid(), *own) : std::nullopt;
    if (!region.image) return;
    region.image->image.bias.value += region.map.range.begin - own->range.begin;
    region.image->range = region.map.range;
  }
}

UnwindRow AddressSpace::rule_at(RuntimeAddress address) const {
  // Generated code has no rules, but usually keeps frame pointers.
  if (is_generated(address)) return {.base = UnwindRow::Base::rbp, .offset = 16, .saved_rbp = -16};
  const LoadedImage* loaded = image_at(address);
  if (loaded == nullptr) return {};
  const FileAddress in_file = loaded->image.bias.to_file(address);
  const UnwindRow row = symbols::stack_rule_at(loaded->module(), in_file);
  if (row.base != UnwindRow::Base::unknown) return row;
  // Rules are not inferred for a very large module, but the ABI still gives these two.
  if (is_startup_code(loaded->module(), in_file)) return {in_file, UnwindRow::Base::outermost};
  const symbols::CodeUnit* unit = loaded->module().code_unit_at(in_file);
  return unit != nullptr && unit->range.begin == in_file ? kJustCalled : row;
}

DescribedCode AddressSpace::describe(RuntimeAddress address, uint64_t scope_key) const {
  const Region* region = region_at(address);
  if (region == nullptr) return {{.functions = {"[unknown]"}, .module = "[unknown]"}};
  if (!region->image) {
    const MemoryMap& map = region->map;
    const std::string name = map.path.empty() ? "[generated]" : map.path.substr(map.path.rfind('/') + 1);
    return {{.functions = {name.starts_with('[') ? name : '[' + name + ']'},
             .module = name,
             .file_address = FileAddress(address - map.range.begin + (map.inode != 0 ? map.offset : 0))}};
  }
  const symbols::Module& module = region->image->module();
  const FileAddress in_file = region->image->image.bias.to_file(address);
  trace::Symbol symbol = symbols::describe_code(module, in_file, scope_key);
  // A signal handler returns to the first byte of this stub, so the byte before that may have no name.
  if (symbol.functions.empty() && symbols::is_at_signal_return(module, in_file))
    symbol.functions = {"__restore_rt"};
  if (symbol.functions.empty() && is_startup_code(module, in_file)) symbol.functions = {"_start"};
  const bool has_name = !symbol.functions.empty();
  if (!has_name) {
    const FileAddress start = symbol.code.size() != 0
                                  ? symbol.code.begin
                                  : symbols::inferred_function_at(module, in_file).value_or(in_file);
    symbol.functions = {fmt::format("{}+{:#x}", symbol.module, start.value)};
  }
  return {std::move(symbol), has_name};
}

}  // namespace weft::stacks
