#include "lang/map_shape.h"

#include <algorithm>

#include "base/address.h"

namespace weft::ir {

uint32_t MapShape::size_of_words() const {
  const auto words = keys.size() - static_cast<size_t>(std::ranges::count(keys, Datum::text));
  return static_cast<uint32_t>(sizeof(EntryHeader) + 8 * words);
}

uint32_t MapShape::offset_of(size_t key) const {
  const auto texts_before = static_cast<size_t>(std::count(keys.data(), keys.data() + key, Datum::text));
  if (key < keys.size() && keys[key] != Datum::text)
    return static_cast<uint32_t>(sizeof(EntryHeader) + 8 * (key - texts_before));
  return static_cast<uint32_t>(size_of_words() +
                               texts_before * (round_up(longest_key_text, 8) + kTextOverhead));
}

}  // namespace weft::ir
