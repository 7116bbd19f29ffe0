#include "symbols/thread_locals.h"

#include <algorithm>
#include <bit>

#include "symbols/module_state.h"

namespace weft::symbols {
namespace {

using Kind = Term::Kind;
using terms::binary;
using terms::constant;
using terms::load;
using terms::plus;

TermRef from_thread_pointer(TermRef offset) {
  return binary(Kind::add, terms::leaf(Kind::thread_pointer), std::move(offset));
}

// The executable's block ends at the thread pointer, moved down until it is aligned as in the file.
uint64_t static_block_distance(const Elf64_Phdr& block) {
  const uint64_t alignment = std::has_single_bit(block.p_align) ? block.p_align : 1;
  return block.p_memsz + ((0 - block.p_vaddr - block.p_memsz) & (alignment - 1));
}

bool uses_musl(std::span<const Image> process) {
  return std::ranges::any_of(process, [](const Image& image) {
    return image.module->interpreter().find("ld-musl") != std::string::npos;
  });
}

// glibc describes its structures to debuggers: a member's symbol has its bits, a count and its offset.
std::optional<uint64_t> described_offset(std::span<const Image> process, std::string_view member) {
  for (const Image& image : process) {
    if (const auto description = image.module->find_symbol("_thread_db_" + std::string(member)))
      return read_at<uint32_t>(image.module->bytes_at(*description), 8);
  }
  return std::nullopt;
}

// The loader keeps each module's generation in a chain of lists: a length, the next list, then 16-byte
// entries.
TermRef generation_in_lists(const TermRef& list, const TermRef& index, unsigned lists_left) {
  if (lists_left == 0) return load(terms::unreadable_address());
  const TermRef length = load(list);
  return terms::select(
      binary(Kind::less, index, length),
      load(plus(binary(Kind::add, list, binary(Kind::shift_left, index, constant(4))), 16)),
      generation_in_lists(load(plus(list, 8)), binary(Kind::subtract, index, length), lists_left - 1));
}

// A thread-local of a library, as the library's own code would find it.
class LibraryVariable {
 public:
  LibraryVariable(const Image& image, std::span<const Image> process, const Elf64_Phdr& block,
                  uint64_t offset)
      : image_(image), process_(process), block_(block), offset_(offset), is_musl_(uses_musl(process)) {}

  [[nodiscard]] TermRef address() const {
    const Relocation* best = nullptr;
    uint64_t best_target = 0;
    int best_rank = -1;
    for (const Relocation& relocation : image_.module->state().thread_local_relocations()) {
      const Symbol* symbol = image_.module->state().symbols().find(relocation.symbol);
      if (symbol == nullptr && !relocation.symbol.empty()) continue;
      const uint64_t target =
          (symbol != nullptr ? symbol->address.value : 0) + static_cast<uint64_t>(relocation.addend);
      // Another module may override a named variable: that is right for this one, but misleads about others.
      const int trust = symbol == nullptr ? 1 : target == offset_ ? 2 : 0;
      const int rank = trust * 2 + (relocation.type == R_X86_64_TPOFF64 ? 1 : 0);
      if (rank <= best_rank) continue;
      best = &relocation;
      best_target = target;
      best_rank = rank;
    }
    return best != nullptr ? through_slot(*best, offset_ - best_target) : nullptr;
  }

 private:
  // `distance` is from the variable that the GOT slot is for to the one that is wanted.
  [[nodiscard]] TermRef through_slot(const Relocation& relocation, uint64_t distance) const {
    const TermRef slot = constant(image_.bias.to_runtime(relocation.address));
    if (relocation.type == R_X86_64_TPOFF64) {
      const TermRef offset = load(slot);
      return terms::select(offset, plus(from_thread_pointer(offset), distance), terms::unreadable_address());
    }
    if (relocation.type == R_X86_64_DTPMOD64) {
      const TermRef module_number = load(slot);
      const TermRef offset = relocation.symbol.empty() ? constant(0) : load(plus(slot, 8));
      return in_dynamic_block(module_number, plus(offset, distance), generation_of(module_number));
    }
    // A descriptor's argument is a negative offset from the thread pointer, or points to a module, an offset
    // and, in glibc, a generation.
    const TermRef argument = load(plus(slot, 8));
    return terms::select(
        binary(Kind::less, argument, constant(0)), plus(from_thread_pointer(argument), distance),
        in_dynamic_block(load(argument), plus(load(plus(argument, 8)), distance), load(plus(argument, 16))));
  }

  // Through the thread's vector of blocks. musl's has its length first, and then pointers. glibc's has its
  // length before it, entries of 16 bytes, and -1 or 0 for a block that the thread has not touched. Its first
  // entry is a generation: if the module's is later, the block may be that of a module that was unloaded.
  [[nodiscard]] TermRef in_dynamic_block(const TermRef& module_number, const TermRef& offset,
                                         const TermRef& generation) const {
    const TermRef vector = load(from_thread_pointer(constant(8)));
    const TermRef length = load(is_musl_ ? vector : plus(vector, 0 - uint64_t{16}));
    const TermRef block =
        load(binary(Kind::add, vector, binary(Kind::shift_left, module_number, constant(is_musl_ ? 3 : 4))));
    TermRef is_listed = binary(Kind::less_or_equal, module_number, length);
    if (!is_musl_ && generation != nullptr)
      is_listed = binary(Kind::bit_and, is_listed, binary(Kind::less_or_equal, generation, load(vector)));
    const TermRef has_block = terms::select(is_listed, binary(Kind::less, constant(0), block), constant(0));
    return terms::select(module_number,
                         terms::select(has_block, binary(Kind::add, block, offset), initial_value()),
                         terms::unreadable_address());
  }

  // Null if the C library does not say where it is.
  [[nodiscard]] TermRef generation_of(const TermRef& module_number) const {
    constexpr unsigned kMostLists = 5;  // of about 64 modules each
    const auto offset = described_offset(process_, "rtld_global__dl_tls_dtv_slotinfo_list");
    for (const Image& image : process_) {
      if (const auto loader = offset ? image.module->find_symbol("_rtld_global") : std::nullopt) {
        return generation_in_lists(load(constant(image.bias.to_runtime(*loader + *offset))), module_number,
                                   kMostLists);
      }
    }
    return nullptr;
  }

  // The address of what the thread will find at its first use.
  [[nodiscard]] TermRef initial_value() const {
    if (offset_ < block_.p_filesz)
      return constant(image_.bias.to_runtime(FileAddress(block_.p_vaddr + offset_)));
    uint64_t size = block_.p_memsz - offset_;
    for (const Symbol& symbol : image_.module->state().symbols().at(FileAddress(offset_))) {
      if (symbol.kind == Symbol::Kind::thread_local_object && symbol.size != 0) size = symbol.size;
    }
    return size <= kZerosSize ? terms::leaf(Kind::zeros) : terms::unreadable_address();
  }

  const Image& image_;
  std::span<const Image> process_;
  const Elf64_Phdr& block_;
  uint64_t offset_;
  bool is_musl_;
};

// musl keeps errno in its thread structure: `mov %fs:0, %rax; add $OFFSET, %rax; ret`.
std::optional<uint64_t> musl_errno_offset(ByteView code) {
  using namespace std::string_view_literals;
  const size_t start = as_text(code).substr(0, 24).find("\x64\x48\x8b\x04\x25\0\0\0\0\x48\x83\xc0"sv);
  if (start == std::string_view::npos) return std::nullopt;
  return read_at<uint8_t>(code, start + 12);
}

}  // namespace

TermRef thread_local_address(const Image& image, std::span<const Image> process, uint64_t offset) {
  const Elf64_Phdr* block = image.module->state().file().find_program_header(PT_TLS);
  if (block == nullptr) return nullptr;
  // Under split DWARF, GCC gives the address of the initial value instead of an offset.
  if (offset > block->p_memsz) offset -= block->p_vaddr;
  if (offset > block->p_memsz) return nullptr;
  if (image.is_executable) return from_thread_pointer(constant(offset - static_block_distance(*block)));
  return LibraryVariable(image, process, *block, offset).address();
}

TermRef errno_address(const Image& image, std::span<const Image> process) {
  const auto accessor = image.module->find_symbol("__errno_location");
  for (const std::string_view name : {"errno", "__libc_errno"}) {
    const Symbol* symbol = image.module->state().symbols().find(name);
    // The dynamic loader has an errno of its own, which is not thread-local.
    if (symbol == nullptr || symbol->kind != Symbol::Kind::thread_local_object) continue;
    return thread_local_address(image, process, symbol->address.value);
  }
  const auto offset = accessor ? musl_errno_offset(image.module->bytes_at(*accessor)) : std::nullopt;
  return offset ? from_thread_pointer(constant(*offset)) : nullptr;
}

}  // namespace weft::symbols
