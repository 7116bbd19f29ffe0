#include "lang/map_contents.h"

#include <bit>

#include "base/address.h"

namespace weft::ir {
namespace {

constexpr size_t kMostListedEntries = 1 << 20;

std::optional<trace::Cell> cell_at(ByteView bytes, size_t offset, Datum datum) {
  const std::optional<uint64_t> word = read_at<uint64_t>(bytes, offset);
  if (!word) return std::nullopt;
  if (datum == Datum::floating) return std::bit_cast<double>(*word);
  if (datum == Datum::signed_integer || datum == Datum::duration) return static_cast<int64_t>(*word);
  if (datum != Datum::text) return *word;
  const std::optional<ByteView> text = slice(bytes, offset + sizeof *word, *word);
  return text ? std::optional<trace::Cell>(as_text(*text)) : std::nullopt;
}

}  // namespace

void MapContents::add(int32_t pid, ByteView key, ByteView value, Clock clock, bool are_padded) {
  Entry entry{pid};
  size_t next_text = shape.size_of_words();
  for (size_t index = 0; index < shape.keys.size(); index++) {
    const bool is_packed = shape.keys[index] == Datum::text && !are_padded;
    std::optional<trace::Cell> cell =
        cell_at(key, is_packed ? next_text : shape.offset_of(index), shape.keys[index]);
    if (!cell) return;
    if (is_packed) next_text += sizeof(uint64_t) + round_up(cell->text().size(), 8);
    entry.keys.push_back(std::move(*cell));
  }
  const std::optional<trace::Cell> cell = cell_at(value, 0, shape.value);
  if (!cell) return;
  entry.is_cut = cell->text().size() > kMaxHeldText;
  entry.value = entry.is_cut ? cell->text().substr(0, kMaxHeldText) : *cell;
  if (shape.is_span) {
    if ((cell->count() & kSpanEpochMask) != span_epoch(clock.pauses)) return;
    const uint64_t difference = (clock.steady_ns << kSpanTimeShift | kSpanEpochMask) - cell->count();
    entry.value = std::max<int64_t>(static_cast<int64_t>(difference) >> kSpanTimeShift, 0);
  }
  add(std::move(entry));
}

void MapContents::add(Entry entry) {
  entries.size() < kMostListedEntries ? entries.push_back(std::move(entry)) : void(left_out++);
}

}  // namespace weft::ir
