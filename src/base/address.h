// An address in a file and an address in the target are different types, so mixing them does not compile.
#pragma once

#include <compare>
#include <cstdint>

namespace weft {

template <typename Space>
struct Address {
  uint64_t value = 0;

  constexpr Address() = default;
  constexpr explicit Address(uint64_t raw) : value(raw) {}

  friend constexpr auto operator<=>(Address, Address) = default;
  constexpr Address operator+(uint64_t offset) const { return Address(value + offset); }
  constexpr Address operator-(uint64_t offset) const { return Address(value - offset); }
  constexpr uint64_t operator-(Address other) const { return value - other.value; }
};

// As objdump shows it.
using FileAddress = Address<struct InFile>;
using RuntimeAddress = Address<struct InTarget>;

template <typename AddressType>
struct Range {
  AddressType begin;
  AddressType end;

  friend constexpr auto operator<=>(const Range&, const Range&) = default;
  [[nodiscard]] constexpr uint64_t size() const { return end - begin; }
  [[nodiscard]] constexpr bool contains(AddressType address) const {
    return begin <= address && address < end;
  }
  [[nodiscard]] constexpr bool overlaps(Range other) const { return begin < other.end && other.begin < end; }
};

using FileRange = Range<FileAddress>;
using RuntimeRange = Range<RuntimeAddress>;

// How far from its link-time addresses a module was loaded.
struct LoadBias {
  uint64_t value = 0;

  friend constexpr bool operator==(LoadBias, LoadBias) = default;
  [[nodiscard]] constexpr RuntimeAddress to_runtime(FileAddress address) const {
    return RuntimeAddress(address.value + value);
  }
  [[nodiscard]] constexpr RuntimeRange to_runtime(FileRange range) const {
    return {to_runtime(range.begin), to_runtime(range.end)};
  }
  [[nodiscard]] constexpr FileAddress to_file(RuntimeAddress address) const {
    return FileAddress(address.value - value);
  }
};

constexpr uint64_t kPageSize = 4096;

constexpr uint64_t round_down(uint64_t value, uint64_t unit) { return value / unit * unit; }
constexpr uint64_t round_up(uint64_t value, uint64_t unit) { return round_down(value + unit - 1, unit); }

}  // namespace weft
