// The set of return addresses in SharedHeader::return_sites: open addressing, 0 for a free slot.
#pragma once

#include "layout/shared_header.h"

namespace weft::layout {

// Set in an entry whose return site could not be patched.
constexpr uint64_t kReturnSiteUnprobed = uint64_t{1} << 63;
// In place of a site whose library has been unloaded. It matches no address, and a lookup goes on past it.
constexpr uint64_t kReturnSiteGone = 1;
// A lookup reads at most this many slots. If all hold other addresses, the site counts as unprobed.
constexpr uint32_t kReturnSiteSearch = 32;
constexpr uint32_t kReturnSiteMultiplier = 0x9e3779b1;

constexpr uint32_t return_site_slot(uint64_t address) {
  return (static_cast<uint32_t>(address) * kReturnSiteMultiplier) >> 16;
}

inline void note_return_site(SharedHeader& header, RuntimeAddress address, bool probed) {
  for (uint32_t step = 0; step < kReturnSiteSearch; step++) {
    uint64_t& entry = header.return_sites[(return_site_slot(address.value) + step) % kReturnSiteSlots];
    if (entry > kReturnSiteGone && (entry & ~kReturnSiteUnprobed) != address.value) continue;
    entry = address.value | (probed ? 0 : kReturnSiteUnprobed);
    return;
  }
}

inline void forget_return_site(SharedHeader& header, RuntimeAddress address) {
  for (uint32_t step = 0; step < kReturnSiteSearch; step++) {
    uint64_t& entry = header.return_sites[(return_site_slot(address.value) + step) % kReturnSiteSlots];
    if ((entry & ~kReturnSiteUnprobed) == address.value) entry = kReturnSiteGone;
  }
}

}  // namespace weft::layout
