#include "layout/shared_maps.h"

#include <bit>

#include "base/map_entry.h"

namespace weft::layout {
namespace {

constexpr int kMostReadsOfBucket = 1000;

uint64_t load_word(const uint8_t* place) {
  return __atomic_load_n(reinterpret_cast<const uint64_t*>(place), __ATOMIC_ACQUIRE);
}

bool copy_entries(const uint8_t* bucket, ByteView pool, Bytes& entries) {
  for (int reads = 0; reads < kMostReadsOfBucket; reads++) {
    const uint64_t link = load_word(bucket);
    const uint32_t node = std::bit_cast<NodeLink>(link).node;
    const uint32_t offset = node / kSmallestNode * kSmallestNode;
    const uint32_t room = kSmallestNode << std::min(node % kSmallestNode, kNodeClasses - 1);
    const uint32_t used = node != 0 ? read_at<MapNode>(pool, offset).value_or(MapNode{}).used : 0;
    const ByteView bytes =
        slice(pool, offset + sizeof(MapNode), std::min(used, room) - sizeof(MapNode)).value_or(ByteView());
    entries.assign(bytes.begin(), bytes.end());
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    if (load_word(bucket) == link) return true;
  }
  return false;
}

}  // namespace

bool for_each_entry(const MapRoot& root, const Pool& pool, const std::function<void(ByteView entry)>& visit) {
  bool is_whole = true;
  Bytes entries;
  // Only a target that scribbles can name more.
  size_t bytes_left = pool.bytes().size();
  for (const uint32_t& named : root.bucket_pages) {
    const uint32_t page = __atomic_load_n(&named, __ATOMIC_ACQUIRE);
    if (page == 0 || page % kPageSize != 0 || !slice(pool.bytes(), page, kPageSize)) continue;
    for (size_t bucket = 0; bucket < kBucketsInPage; bucket++) {
      const bool was_still =
          copy_entries(&pool.bytes()[page + bucket * sizeof(NodeLink)], pool.bytes(), entries);
      if (entries.size() > bytes_left) return false;
      bytes_left -= entries.size();
      is_whole &= was_still;
      for (ByteView rest = was_still ? entries : ByteView();
           const auto header = read_at<EntryHeader>(rest, 0);) {
        if (header->size <= sizeof(EntryHeader) || header->size > rest.size()) break;
        visit(rest.first(header->size));
        rest = rest.subspan(header->size);
      }
    }
  }
  return is_whole;
}

}  // namespace weft::layout
