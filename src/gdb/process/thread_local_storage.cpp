#include "gdb/process/thread_local_storage.h"

#include "process/memory.h"
#include "stacks/images.h"

namespace weft::gdb {
namespace {

// How glibc describes a field of its structures to debuggers.
struct GlibcField {
  uint32_t bits;
  uint32_t count;
  uint32_t offset;
};

std::optional<uint64_t> read_glibc_field(const process::Memory& memory,
                                         std::span<const symbols::Image> images, RuntimeAddress structure,
                                         std::string_view description) {
  for (const symbols::Image& image : images) {
    const std::optional<FileAddress> symbol = image.module->find_symbol(description);
    const auto field = symbol ? memory.read_value<GlibcField>(image.bias.to_runtime(*symbol)) : std::nullopt;
    if (field) return memory.read_value<uint64_t>(structure + field->offset);
  }
  return std::nullopt;
}

}  // namespace

Result<uint64_t> find_thread_local_block(int32_t pid, RuntimeAddress thread_pointer,
                                         RuntimeAddress link_map) {
  constexpr uint64_t kVectorEntrySize = 16;
  constexpr uint64_t kNotYet = ~uint64_t{0};
  const process::Memory memory = WEFT_TRY(process::Memory::open(process::live_thread_of(pid)));
  std::vector<symbols::Image> images = WEFT_TRY(stacks::images_of_process(pid));
  std::erase_if(images, [](const symbols::Image& image) {
    return !image.is_executable && !symbols::module_matches(*image.module, "libc");
  });
  const auto field = [&](std::string_view name) { return read_glibc_field(memory, images, link_map, name); };

  // A module of the start-up set has its block at a fixed distance below the thread pointer.
  const uint64_t distance = field("_thread_db_link_map_l_tls_offset").value_or(0);
  if (distance != 0 && distance != kNotYet && thread_pointer.value != 0)
    return thread_pointer.value - distance;

  const uint64_t module = link_map.value == 0 ? 1 : field("_thread_db_link_map_l_tls_modid").value_or(0);
  const RuntimeAddress vector(memory.read_value<uint64_t>(thread_pointer + 8).value_or(0));
  const uint64_t length = memory.read_value<uint64_t>(vector - kVectorEntrySize).value_or(0);
  const uint64_t block = memory.read_value<uint64_t>(vector + module * kVectorEntrySize).value_or(0);
  if (module == 0 || module > length || block == 0 || block == kNotYet)
    return error("gdb.no_thread_local_storage");
  return block;
}

}  // namespace weft::gdb
