#include "process/edit_batch.h"

#include <algorithm>
#include <tuple>

namespace weft::process {

uint8_t* EditBatch::byte_at(RuntimeAddress address) {
  const RuntimeAddress start(round_down(address.value, kPageSize));
  const auto [entry, is_new] = pages_.try_emplace(start);
  Page& page = entry->second;
  if (is_new) {
    if (Result<Bytes> bytes = memory_.read(start, kPageSize)) page.before = page.after = std::move(*bytes);
  }
  return page.after.empty() ? nullptr : &page.after[address - start];
}

bool EditBatch::replace(RuntimeAddress address, ByteView expected, ByteView replacement) {
  if (address.value % kPageSize + expected.size() <= kPageSize) {
    uint8_t* bytes = byte_at(address);
    if (bytes == nullptr || !std::ranges::equal(ByteView(bytes, expected.size()), expected)) return false;
    std::ranges::copy(replacement, bytes);
    return true;
  }
  for (size_t index = 0; index < expected.size(); index++) {
    const uint8_t* byte = byte_at(address + index);
    if (byte == nullptr || *byte != expected[index]) return false;
  }
  for (size_t index = 0; index < replacement.size(); index++) *byte_at(address + index) = replacement[index];
  return true;
}

Result<void> EditBatch::apply(const layout::Edit& edit) {
  if (replace(edit.address, edit.original, edit.patched)) return {};
  return error("target.code_differs", {{"address", Hex{edit.address.value}}});
}

void EditBatch::undo(const layout::Edit& edit) { replace(edit.address, edit.patched, edit.original); }

Result<void> EditBatch::commit() {
  for (const auto& [start, page] : pages_) {
    if (page.after == page.before) continue;
    Result<void> written = memory_.write(start, page.after);
    if (written) continue;
    for (auto earlier = pages_.begin(); earlier->first != start; ++earlier) {
      std::ignore = memory_.write(earlier->first, earlier->second.before);
    }
    return written;
  }
  return {};
}

}  // namespace weft::process
