// What a thread builds its tables from, with pages of the pool. All zeros is the empty state of both.
#pragma once

#include <cstdint>

namespace weft::layout {

// Starts a run of pages that is filled with entries. Its members are places.
struct alignas(64) Chunk {
  uint32_t next;
  uint32_t end;  // of the entries that are complete
  uint32_t limit;
};

// Entries that stay until all of them go. Each chunk is as large as those before it, up to a limit.
struct Heap {
  uint32_t first;
  uint32_t last;
  uint32_t pages;
};

constexpr uint32_t kLargestChunkPages = 16;

// The buckets of a hash table, each of which starts a chain. They grow with the table.
struct Index {
  uint32_t first_bucket;  // the only one, until there are more
  uint32_t distance;      // from there to the buckets in use
  uint32_t mask;          // of a bucket's offset among them
  uint32_t entries;
};

}  // namespace weft::layout
