#include "analysis/stack_profile.h"

#include <fmt/format.h>

#include "trace/code_word.h"

namespace weft::analysis {
namespace {

// The index of `key`, with `make()` appended to `parts` if it is new.
template <typename Index, typename Part, typename Make>
typename Index::mapped_type intern(Index& index, typename Index::key_type key, std::vector<Part>& parts,
                                   Make make) {
  const auto [entry, is_new] =
      index.try_emplace(std::move(key), static_cast<typename Index::mapped_type>(parts.size()));
  if (is_new) parts.push_back(make());
  return entry->second;
}

// The kernel's half is the same in all spaces.
trace::AddressSpaceId space_naming(trace::AddressSpaceId space, uint64_t address) {
  return address >> 63 != 0 ? 0 : space;
}

}  // namespace

size_t StackProfileBuilder::measure(std::string_view name, StackProfile::Unit unit) {
  for (size_t index = 0; index < profile_.measures.size(); index++) {
    if (profile_.measures[index].name == name) return index;
  }
  profile_.measures.push_back({std::string(name), unit});
  for (StackProfile::Stack& known : profile_.stacks) known.values.push_back(0);
  return profile_.measures.size() - 1;
}

uint32_t StackProfileBuilder::module_of(const trace::Symbol& symbol) {
  return intern(modules_, {symbol.module, symbol.path, symbol.build_id}, profile_.modules, [&] {
    return StackProfile::Module{symbol.module, symbol.path, symbol.build_id};
  });
}

uint32_t StackProfileBuilder::function_of(uint32_t module, const std::string& name, bool is_inlined) {
  return intern(functions_, {module, is_inlined, name}, profile_.functions, [&] {
    return StackProfile::Function{name, module, is_inlined};
  });
}

uint32_t StackProfileBuilder::file_of(const std::string& path) {
  return intern(files_, path, profile_.files, [&] { return path; });
}

uint32_t StackProfileBuilder::location(const trace::Symbol& symbol) {
  StackProfile::Location place{module_of(symbol), symbol.file_address, symbol.code};
  for (size_t index = 0; index < symbol.functions.size(); index++) {
    const trace::SourceLine line = index < symbol.lines.size() ? symbol.lines[index] : trace::SourceLine{};
    const bool is_inlined = index + 1 < symbol.functions.size();
    place.frames.push_back(
        {function_of(place.module, symbol.functions[index], is_inlined), file_of(line.file), line.line});
  }
  const uint64_t in_target = trace::address_in(symbol.address.value);
  if (place.frames.empty())
    place.frames.push_back({function_of(place.module, fmt::format("{:#x}", in_target), false)});
  const uint64_t address = symbol.file_address.value != 0 ? symbol.file_address.value : in_target;
  return intern(locations_, {place.module, address, place.frames.front().function}, profile_.locations,
                [&] { return std::move(place); });
}

void StackProfileBuilder::name(const trace::Symbol& symbol) {
  named_[space_naming(symbol.space, symbol.address.value)][symbol.address.value] = location(symbol);
}

uint32_t StackProfileBuilder::location_at(trace::AddressSpaceId space, uint64_t address) {
  const auto [entry, is_new] = named_[space_naming(space, address)].try_emplace(address);
  if (is_new) entry->second = location({.address = RuntimeAddress(address), .module = "[unknown]"});
  return entry->second;
}

std::vector<uint32_t> StackProfileBuilder::locations_of(trace::AddressSpaceId space, ByteView addresses) {
  std::vector<uint32_t> locations;
  locations.reserve(addresses.size() / sizeof(uint64_t));
  for (ByteReader reader(addresses); reader.remaining() >= sizeof(uint64_t);)
    locations.push_back(location_at(space, reader.read<uint64_t>()));
  return locations;
}

size_t StackProfileBuilder::stack(std::vector<uint32_t> locations, bool is_cut, std::string_view thread) {
  if (locations.empty()) locations.push_back(location({.functions = {"[unknown]"}, .module = "[unknown]"}));
  std::string key(as_text(bytes_of(locations.size() * 2 + (is_cut ? 1 : 0))));
  key.append(reinterpret_cast<const char*>(locations.data()), locations.size() * sizeof(uint32_t));
  key += thread;
  return intern(stacks_, std::move(key), profile_.stacks, [&] {
    return StackProfile::Stack{std::move(locations), std::string(thread), is_cut,
                               std::vector<int64_t>(profile_.measures.size())};
  });
}

void StackProfileBuilder::add(size_t stack, size_t measure, int64_t value) {
  add_wrapping(profile_.stacks[stack].values[measure], value);
}

void StackProfileBuilder::add_arc(uint32_t caller, uint32_t callee, uint64_t count) {
  const size_t arc = intern(arcs_, {caller, callee}, profile_.arcs, [&] {
    return StackProfile::Arc{caller, callee};
  });
  profile_.arcs[arc].count += count;
}

void StackProfileBuilder::forget_stacks() {
  stacks_.clear();
  arcs_.clear();
  profile_.stacks.clear();
  profile_.arcs.clear();
}

}  // namespace weft::analysis
