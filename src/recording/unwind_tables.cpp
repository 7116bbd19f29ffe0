#include "recording/unwind_tables.h"

#include <algorithm>
#include <atomic>

#include "symbols/stack_rules.h"

namespace weft::recording {

const Bytes& EncodedUnwindTables::of(const LoadedImage& image) {
  const auto [found, is_new] = tables_.try_emplace(image.code);
  if (is_new)
    found->second = codegen::encode_unwind_table(symbols::stack_rules(image.module()),
                                                 image.image.bias.to_file(image.range.begin));
  return found->second;
}

Result<UnwindTables::Table> UnwindTables::plan(const LoadedImage& image, const Bytes& table, CodeSpace& space,
                                               layout::Plan& plan) {
  const RuntimeAddress address = WEFT_TRY(space.find_room(table.size(), std::nullopt, plan)).free.begin;
  return Table{image.range, space.fill(address, table, plan)};
}

// A thread may be reading the list, so an entry's end is what is cleared first and set last.
void UnwindTables::publish(const Table& table, layout::SharedHeader& header, CodeSpace& space) {
  const auto index =
      static_cast<size_t>(std::ranges::find(listed_, RuntimeRange{}, &Table::image) - listed_.begin());
  if (index == layout::kMaxUnwindTables) return space.release(table.room);
  listed_.resize(std::max(listed_.size(), index + 1));
  listed_[index] = table;
  layout::UnwindTableEntry& entry = header.unwind_tables.at(index);
  entry = {table.image.begin.value, 0, table.room.begin.value};
  std::atomic_ref(entry.code_end).store(table.image.end.value);
  std::atomic_ref(header.unwind_table_count).store(static_cast<uint32_t>(listed_.size()));
}

void UnwindTables::withdraw(RuntimeRange image, layout::SharedHeader& header, UnloadedCode& unloaded) {
  const auto found = std::ranges::find(listed_, image, &Table::image);
  if (found == listed_.end()) return;
  std::atomic_ref(header.unwind_tables.at(static_cast<size_t>(found - listed_.begin())).code_end).store(0);
  for (uint64_t& word : header.unwind_cache) std::atomic_ref(word).store(0, std::memory_order_relaxed);
  unloaded.add_table(std::exchange(*found, {}).room);
}

}  // namespace weft::recording
