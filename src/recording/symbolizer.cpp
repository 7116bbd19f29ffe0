#include "recording/symbolizer.h"

#include <algorithm>

#include "symbols/code_description.h"
#include "symbols/stack_rules.h"
#include "trace/code_word.h"

namespace weft::recording {
namespace {

// Wild pointers must not make weft grow without bound.
constexpr size_t kMostAddressesRemembered = 1 << 21;

bool has_image(std::span<const LoadedImage> images, const LoadedImage& image) {
  return std::ranges::any_of(
      images, [&](const LoadedImage& it) { return it.range == image.range && it.code == image.code; });
}

}  // namespace

trace::AddressSpaceId Symbolizer::new_space() {
  spaces_.emplace_back();
  return static_cast<trace::AddressSpaceId>(spaces_.size() - 1);
}

trace::AddressSpaceId Symbolizer::add_image(trace::AddressSpaceId space, const LoadedImage& image) {
  if (has_image(spaces_.at(space), image)) return space;
  std::vector<LoadedImage> images = spaces_.at(space);
  const auto is_replaced = [&](const LoadedImage& old) { return old.range.overlaps(image.range); };
  const bool replaces_any = std::erase_if(images, is_replaced) != 0;
  images.push_back(image);
  if (replaces_any) {
    const auto has_them_all = [&](const std::vector<LoadedImage>& known) {
      return std::ranges::all_of(images, [&](const LoadedImage& it) { return has_image(known, it); });
    };
    const auto earlier = std::ranges::find_if(spaces_, has_them_all);
    if (earlier != spaces_.end()) return static_cast<trace::AddressSpaceId>(earlier - spaces_.begin());
    space = new_space();
  }
  spaces_.at(space) = std::move(images);
  return space;
}

const LoadedImage* Symbolizer::image_at(trace::AddressSpaceId space, RuntimeAddress address) const {
  for (const LoadedImage& image : spaces_.at(space)) {
    if (image.range.contains(address)) return &image;
  }
  return nullptr;
}

Result<void> Symbolizer::name_addresses(trace::AddressSpaceId space, ByteView record,
                                        std::span<const AddressField> fields, trace::Sink& sink) {
  for (const auto& [slot, is_return_address] : fields) {
    if (slot.status_offset &&
        read_at<trace::ValueStatus>(record, *slot.status_offset) > trace::ValueStatus::truncated)
      continue;
    if (slot.encoding != trace::Encoding::stack) {
      const uint64_t value = read_at<uint64_t>(record, slot.offset).value_or(0);
      WEFT_TRY(name(space, is_return_address ? value : trace::own_address_word(value), sink));
      continue;
    }
    const TailSpan span = read_at<TailSpan>(record, slot.offset).value_or(TailSpan{});
    const ByteView stack = slice(record, span.offset, span.size).value_or(ByteView{});
    for (size_t offset = 0; offset + 8 <= stack.size(); offset += 8) {
      WEFT_TRY(name(space, *read_at<uint64_t>(stack, offset), sink));
    }
  }
  return {};
}

Result<void> Symbolizer::name(trace::AddressSpaceId space, uint64_t word, trace::Sink& sink) {
  if (space >= named_.size()) named_.resize(space + 1);
  std::unordered_set<uint64_t>& named = named_[space];
  if (named.size() == kMostAddressesRemembered) named.clear();
  if (!named.insert(word).second) return {};

  trace::Symbol symbol = describe(space, word);
  if (symbol.functions.empty()) return {};
  symbol.space = space;
  symbol.address = RuntimeAddress(word);
  return sink.accept(symbol);
}

trace::Symbol Symbolizer::describe(trace::AddressSpaceId space, uint64_t word) {
  const auto lock = lock_modules();
  const RuntimeAddress address(trace::address_in(word));
  // A return address may already belong to the next inlined function, or lie past the end.
  const RuntimeAddress inside = trace::is_own_address(word) ? address : address - 1;
  const LoadedImage* image = image_at(space, inside);
  if (image == nullptr) return {};
  const LoadBias bias = image->image.bias;
  trace::Symbol symbol =
      symbols::describe_code(image->module(), bias.to_file(inside), trace::scope_key_in(word));
  // The signal-return stub is entered at its first byte, with no call before it.
  return symbol.functions.empty() ? symbols::describe_code(image->module(), bias.to_file(address)) : symbol;
}

std::optional<symbols::UnwindRow> Symbolizer::unwind_row_at(trace::AddressSpaceId space,
                                                            RuntimeAddress address) {
  const auto lock = lock_modules();
  for (const LoadedImage& image : spaces_.at(space)) {
    if (image.range.contains(address))
      return symbols::stack_rule_at(image.module(), image.image.bias.to_file(address));
  }
  return std::nullopt;
}

}  // namespace weft::recording
