#include "patch/code_facts.h"

#include <algorithm>
#include <span>
#include <utility>

namespace weft::patch {

void CodeFacts::open(Page& page) {
  page.marks = std::make_unique<std::array<Marks, kPageBytes>>();
  for (const Note note : std::exchange(page.notes, {})) (*page.marks)[note.offset] |= note.marks;
}

void CodeFacts::mark(size_t offset, Marks marks) {
  Page& page = pages_[offset / kPageBytes];
  const auto within = static_cast<uint16_t>(offset % kPageBytes);
  if (page.marks) {
    (*page.marks)[within] |= marks;
  } else {
    page.notes.push_back({within, marks});
    if (page.notes.size() * sizeof(Note) >= kPageBytes) open(page);
  }
}

void CodeFacts::unmark(size_t begin, size_t end, Marks marks) {
  while (begin < end) {
    const size_t count = std::min(end - begin, kPageBytes - begin % kPageBytes);
    for (Marks& each : std::span(marks_of(begin) + begin % kPageBytes, count))
      each &= static_cast<Marks>(~marks);
    begin += count;
  }
}

std::vector<Marks> CodeFacts::marks(size_t begin, size_t end) const {
  std::vector<Marks> all;
  all.reserve(end - begin);
  while (begin < end) {
    const size_t count = std::min(end - begin, kPageBytes - begin % kPageBytes);
    const Marks* first = marks_of(begin) + begin % kPageBytes;
    all.insert(all.end(), first, first + count);
    begin += count;
  }
  return all;
}

void CodeFacts::add_way_in(size_t offset) {
  mark(offset, kEntered);
  pages_[offset / kPageBytes].ways_in.push_back(static_cast<uint16_t>(offset % kPageBytes));
}

bool CodeFacts::is_way_in(size_t offset) const {
  return std::ranges::count(pages_[offset / kPageBytes].ways_in, offset % kPageBytes) != 0;
}

std::vector<Suspect> CodeFacts::suspects_into(size_t begin, size_t end) {
  const auto key_of = [](const PackedSuspect& suspect) { return size_t{suspect.target_and_kind}; };
  std::vector<Suspect> found;
  for (size_t start = begin - begin % kPageBytes; start < end; start += kPageBytes) {
    Page& page = pages_[start / kPageBytes];
    if (!std::exchange(page.is_sorted, true)) std::ranges::stable_sort(page.suspects, {}, key_of);
    const size_t first_key = (std::max(begin, start) - start) << kKindBits;
    for (auto it = std::ranges::lower_bound(page.suspects, first_key, {}, key_of); it != page.suspects.end();
         ++it) {
      const size_t target = start + (key_of(*it) >> kKindBits);
      if (target >= end) break;
      found.push_back({it->source, target, static_cast<Suspect::Kind>(key_of(*it) % (1U << kKindBits))});
    }
  }
  return found;
}

void CodeFacts::add_table(size_t offset, uint32_t table) {
  std::vector<uint32_t>& tables = pages_[offset / kPageBytes].tables;
  if (tables.empty() || tables.back() != table) tables.push_back(table);
}

std::vector<uint32_t> CodeFacts::take_tables_near(size_t begin, size_t end) {
  std::vector<uint32_t> found;
  for (size_t page = begin / kPageBytes; page * kPageBytes < end; page++)
    std::ranges::copy(std::exchange(pages_[page].tables, {}), std::back_inserter(found));
  return found;
}

}  // namespace weft::patch
