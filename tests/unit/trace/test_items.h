// Builds the items of a recording by hand.
#pragma once

#include <sys/mman.h>

#include <initializer_list>

#include "base/descriptor.h"
#include "trace/items.h"

namespace weft::trace {

// A file that goes when the test does.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view content = {}) { (void)write_all(descriptor(), as_bytes(content)); }

  [[nodiscard]] int descriptor() const { return file_.get(); }
  [[nodiscard]] std::string path() const { return "/proc/self/fd/" + std::to_string(descriptor()); }
  [[nodiscard]] std::string content() const { return *read_file(path()); }

 private:
  Descriptor file_{memfd_create("test", MFD_CLOEXEC)};
};

constexpr uint16_t kFirstValue = 16;
constexpr uint16_t kStatusByte = 14;

// `values` start at kFirstValue.
inline Bytes record(uint64_t ticks, uint32_t schema, ByteView values, ValueStatus status = {}) {
  const size_t size = round_up(kFirstValue + values.size(), kRecordAlignment);
  Bytes bytes;
  append(bytes, bytes_of(RecordHeader{ticks, schema, static_cast<uint16_t>(size)}));
  append(bytes, bytes_of(static_cast<uint16_t>(status)));
  append(bytes, values);
  bytes.resize(size);
  return bytes;
}

inline Bytes joined(std::initializer_list<Bytes> parts) {
  Bytes bytes;
  for (const Bytes& part : parts) append(bytes, part);
  return bytes;
}

inline Field plain_field(std::string name, const TypeRef& type) {
  return {std::move(name),
          type,
          {.offset = kFirstValue, .size = static_cast<uint16_t>(type->size), .status_offset = kStatusByte}};
}

inline TypeRef make_type(Type type) { return std::make_shared<const Type>(std::move(type)); }

inline TypeRef structure(uint64_t size, std::vector<Member> members) {
  return make_type(
      {.kind = TypeKind::structure, .name = "struct s", .size = size, .members = std::move(members)});
}

}  // namespace weft::trace
