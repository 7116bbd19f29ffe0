#include "threads/live_code.h"

#include <fmt/format.h>

#include <algorithm>

namespace weft::threads {
namespace {

// Generated code and the heap can have any number of addresses.
constexpr size_t kMostRemembered = 1 << 18;

}  // namespace

void LiveCode::read_maps() {
  Result<std::vector<process::MemoryMap>> maps = process::read_maps(process::live_thread_of(pid_));
  if (!maps) return;
  mappings_.clear();
  for (const process::MemoryMap& map : *maps) mappings_.push_back(map.range);
  std::erase_if(*maps, [](const process::MemoryMap& map) { return !map.executable; });
  const auto identity = [](const process::MemoryMap& it) {
    return std::tuple(it.range, it.inode, it.offset);
  };
  if (std::ranges::equal(*maps, code_maps_, {}, identity, identity)) return;
  code_maps_ = std::move(*maps);
  version_++;
  space_ = {};
  for (const process::MemoryMap& map : code_maps_) space_.add(map);
  rules_.clear();
  images_.reset();
  object_names_.clear();
}

RuntimeRange LiveCode::mapping_at(uint64_t address) const {
  const auto found = std::ranges::upper_bound(mappings_, RuntimeAddress(address), {}, &RuntimeRange::end);
  return found != mappings_.end() && found->contains(RuntimeAddress(address)) ? *found : RuntimeRange{};
}

const stacks::LoadedImage* LiveCode::image_at(uint64_t address) {
  space_.open_file_at(RuntimeAddress(address), finder_, pid_);
  return space_.image_at(RuntimeAddress(address));
}

LiveCode::Stack LiveCode::unwind(ByteView copy, const stacks::Unwinder::Registers& registers,
                                 size_t most_frames) {
  using Base = symbols::UnwindRow::Base;
  if (rules_.size() > kMostRemembered) rules_.clear();
  Stack stack;
  stacks::Unwinder unwinder(copy, registers.rsp, registers);
  // Only the innermost address is certain enough to be kept when no code is mapped there.
  while (stack.frames.size() < most_frames && (stack.frames.empty() || space_.contains(unwinder.address()))) {
    const RuntimeAddress address = unwinder.address();
    stack.frames.push_back(address.value);
    const auto [rule, is_new] = rules_.try_emplace(address.value);
    if (is_new) {
      image_at(address.value);
      rule->second = space_.rule_at(address);
    }
    const Base base = rule->second.base;
    stack.used_other_registers |= base == Base::rbp || base == Base::rbx || base == Base::rbp_indirect;
    if (const std::optional<stacks::Unwinder::End> end = unwinder.step(rule->second)) {
      stack.is_cut = end != stacks::Unwinder::End::outermost || space_.is_generated(address);
      break;
    }
  }
  return stack;
}

trace::Symbol LiveCode::describe(uint64_t address) {
  image_at(address);
  trace::Symbol symbol = space_.describe(RuntimeAddress(address)).symbol;
  symbol.address = RuntimeAddress(address);
  return symbol;
}

std::string_view LiveCode::symbol_at(uint64_t address) {
  const stacks::LoadedImage* image = image_at(address);
  const symbols::CodeUnit* unit =
      image != nullptr ? image->module().code_unit_at(image->image.bias.to_file(RuntimeAddress(address)))
                       : nullptr;
  return unit != nullptr ? std::string_view(unit->name) : "";
}

std::string_view LiveCode::module_at(uint64_t address) {
  const stacks::LoadedImage* image = image_at(address);
  return image != nullptr ? image->module().file_name() : "";
}

const Result<std::vector<stacks::LoadedImage>>& LiveCode::images() {
  if (!images_) images_.emplace(finder_.images_of(pid_));
  return *images_;
}

const std::string& LiveCode::name_of_object(uint64_t address, uint64_t size) {
  if (object_names_.size() > kMostRemembered) object_names_.clear();
  std::string& name = object_names_[address];
  if (!name.empty()) return name;
  for (const stacks::LoadedImage& it :
       images() ? std::span(*images()) : std::span<const stacks::LoadedImage>()) {
    if (it.range.contains(RuntimeAddress(address)))
      name = data_.name(it.image, it.image.bias.to_file(RuntimeAddress(address)), size);
  }
  // The address may be that of a word inside the object.
  if (const size_t plus = name.rfind("+0x");
      plus != std::string::npos && std::strtoull(&name[plus + 1], nullptr, 16) < size)
    name.resize(plus);
  if (name.empty()) name = fmt::format("{:#x}", address);
  return name;
}

}  // namespace weft::threads
