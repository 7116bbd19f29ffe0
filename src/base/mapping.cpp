#include "base/mapping.h"

#include <sys/mman.h>

namespace weft {

Mapping::~Mapping() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

Result<Mapping> Mapping::shared(int descriptor, uint64_t offset, size_t size) {
  return map(PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, offset, size);
}

Result<Mapping> Mapping::anonymous(size_t size) {
  return map(PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0, size);
}

Result<Mapping> Mapping::copy_on_write(int descriptor, size_t size) {
  return map(PROT_READ | PROT_WRITE, MAP_PRIVATE, descriptor, 0, size);
}

Result<Mapping> Mapping::read_only(int descriptor, size_t size) {
  return map(PROT_READ, MAP_PRIVATE, descriptor, 0, size);
}

Result<Mapping> Mapping::map(int access, int flags, int descriptor, uint64_t offset, size_t size) {
  void* start = mmap(nullptr, size, access, flags | MAP_NORESERVE, descriptor, static_cast<off_t>(offset));
  if (start == MAP_FAILED) return system_error("mmap");
  Mapping mapping;
  mapping.bytes_ = {static_cast<uint8_t*>(start), size};
  return mapping;
}

}  // namespace weft
