#include "stacks/symbolizer.h"

#include <algorithm>

#include "symbols/code_description.h"
#include "trace/code_word.h"

namespace weft::stacks {
namespace {

// Wild pointers must not make weft grow without bound.
constexpr size_t kMostAddressesRemembered = 1 << 21;

}  // namespace

trace::AddressSpaceId Symbolizer::new_space() {
  spaces_.emplace_back();
  return static_cast<trace::AddressSpaceId>(spaces_.size() - 1);
}

trace::AddressSpaceId Symbolizer::add_image(trace::AddressSpaceId space, const LoadedImage& image) {
  if (spaces_.at(space).has(image)) return space;
  AddressSpace changed = spaces_.at(space);
  if (changed.add(image)) {
    const auto earlier =
        std::ranges::find_if(spaces_, [&](const AddressSpace& it) { return it.has_images_of(changed); });
    if (earlier != spaces_.end()) return static_cast<trace::AddressSpaceId>(earlier - spaces_.begin());
    space = new_space();
  }
  spaces_.at(space) = std::move(changed);
  return space;
}

Result<void> Symbolizer::name_addresses(trace::AddressSpaceId space, ByteView record,
                                        std::span<const trace::AddressField> fields, trace::Sink& sink) {
  for (const auto& [slot, is_return_address] : fields) {
    if (slot.status_offset &&
        read_at<trace::ValueStatus>(record, *slot.status_offset) > trace::ValueStatus::truncated)
      continue;
    if (slot.encoding != trace::Encoding::stack) {
      const uint64_t value = read_at<uint64_t>(record, slot.offset).value_or(0);
      WEFT_TRY(
          name(space, is_return_address ? value : trace::own_address_word(value), is_return_address, sink));
      continue;
    }
    const TailSpan span = read_at<TailSpan>(record, slot.offset).value_or(TailSpan{});
    const ByteView stack = slice(record, span.offset, span.size).value_or(ByteView{});
    for (size_t offset = 0; offset + 8 <= stack.size(); offset += 8) {
      WEFT_TRY(name(space, *read_at<uint64_t>(stack, offset), true, sink));
    }
  }
  return {};
}

Result<void> Symbolizer::name(trace::AddressSpaceId space, uint64_t word, bool is_frame, trace::Sink& sink) {
  if (space >= has_symbol_.size()) has_symbol_.resize(space + 1);
  std::unordered_map<uint64_t, bool>& seen = has_symbol_[space];
  if (seen.size() == kMostAddressesRemembered) seen.clear();
  const auto [known, is_new] = seen.try_emplace(word);
  if (word == 0 || (!is_new && (known->second || !is_frame))) return {};

  std::unique_lock lock = lock_modules();
  const RuntimeAddress instruction(trace::instruction_in(word));
  auto [symbol, has_name] = spaces_.at(space).describe(instruction, trace::scope_key_in(word));
  if (!spaces_.at(space).contains(instruction)) symbol = symbols::describe_unknown_code(word);
  lock.unlock();
  if (!has_name && !is_frame) return {};
  known->second = true;
  symbol.space = space;
  symbol.address = RuntimeAddress(word);
  return sink.accept(symbol);
}

}  // namespace weft::stacks
