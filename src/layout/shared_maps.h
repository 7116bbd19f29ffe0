// The entries of all maps of a process are in one hash table, in pages of the pool that are never given back.
//
// A bucket names a node that holds all of its entries, and that never changes while it is named. To change
// one, a thread fills a new node and swaps the bucket's word. So nobody waits for a thread that is stopped.
// Whatever is read from a node counts only if the bucket's word is the same afterwards.
#pragma once

#include <array>
#include <functional>

#include "base/bytes.h"
#include "layout/pool.h"

namespace weft::layout {

// A bucket, and the head of a list of free nodes.
struct alignas(8) NodeLink {
  uint32_t node;     // its offset in the pool plus its size class, or 0
  uint32_t version;  // grows with each change
};

// Entries follow. A node keeps its size for good, so one that was named a while ago is still safe to read.
struct MapNode {
  uint32_t used;  // bytes, with these
  uint32_t next_free;
};

constexpr uint32_t kSmallestNode = 32;
constexpr uint32_t kNodeClasses = 11;  // each is twice as large
constexpr uint32_t kBucketsInPage = kPageSize / sizeof(NodeLink);
constexpr uint32_t kMostBucketPages = 128;
// A bucket uses one set of lists. So threads seldom meet there, and each can use what another has freed.
constexpr uint32_t kFreeListSets = 16;

struct MapRoot {
  struct alignas(128) FreeLists {
    std::array<NodeLink, kNodeClasses> by_class;
  };

  std::array<uint32_t, kMostBucketPages> bucket_pages;  // offsets in the pool; 0 until a key needs one
  std::array<FreeLists, kFreeListSets> free;
  uint32_t pages;
};

// Whatever the target has written or is writing, this stays inside the pool and ends soon. Returns false if
// a bucket never stood still.
bool for_each_entry(const MapRoot& root, const Pool& pool, const std::function<void(ByteView entry)>& visit);

}  // namespace weft::layout
