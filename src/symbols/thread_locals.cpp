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

// Through the thread's vector of blocks. musl's has its length first, and then pointers; glibc's has its
// length before it, entries of 16 bytes, and -1 or 0 for a block that the thread has not touched.
TermRef in_dynamic_block(const TermRef& module_number, const TermRef& offset, bool is_musl) {
  const TermRef vector = load(from_thread_pointer(constant(8)));
  const TermRef length = load(is_musl ? vector : plus(vector, 0 - uint64_t{16}));
  const TermRef block =
      load(binary(Kind::add, vector, binary(Kind::shift_left, module_number, constant(is_musl ? 3 : 4))));
  const TermRef is_listed = binary(Kind::bit_and, binary(Kind::less, constant(0), module_number),
                                   binary(Kind::less_or_equal, module_number, length));
  const TermRef address = terms::select(binary(Kind::less, constant(0), block),
                                        binary(Kind::add, block, offset), terms::unreadable_address());
  return terms::select(is_listed, address, terms::unreadable_address());
}

// `distance` is from the variable that the GOT slot is for to the one that is wanted.
TermRef through_slot(const TermRef& slot, const Relocation& relocation, uint64_t distance, bool is_musl) {
  if (relocation.type == R_X86_64_TPOFF64) {
    const TermRef offset = load(slot);
    return terms::select(offset, plus(from_thread_pointer(offset), distance), terms::unreadable_address());
  }
  if (relocation.type == R_X86_64_DTPMOD64) {
    const TermRef offset = relocation.symbol.empty() ? constant(0) : load(plus(slot, 8));
    return in_dynamic_block(load(slot), plus(offset, distance), is_musl);
  }
  // A descriptor's argument is a negative offset from the thread pointer, or points to a module and offset.
  const TermRef argument = load(plus(slot, 8));
  return terms::select(binary(Kind::less, argument, constant(0)),
                       plus(from_thread_pointer(argument), distance),
                       in_dynamic_block(load(argument), plus(load(plus(argument, 8)), distance), is_musl));
}

TermRef in_library(const Image& image, uint64_t offset, bool is_musl) {
  TermRef best;
  int best_rank = -1;
  for (const Relocation& relocation : image.module->state().thread_local_relocations()) {
    const Symbol* symbol = image.module->state().symbols().find(relocation.symbol);
    if (symbol == nullptr && !relocation.symbol.empty()) continue;
    const uint64_t target =
        (symbol != nullptr ? symbol->address.value : 0) + static_cast<uint64_t>(relocation.addend);
    // Another module may override a named variable: that is right for this one, but misleads about others.
    const int trust = symbol == nullptr ? 1 : target == offset ? 2 : 0;
    const int rank = trust * 2 + (relocation.type == R_X86_64_TPOFF64 ? 1 : 0);
    if (rank <= best_rank) continue;
    best_rank = rank;
    best = through_slot(constant(image.bias.to_runtime(relocation.address)), relocation, offset - target,
                        is_musl);
  }
  return best;
}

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
  return in_library(image, offset, uses_musl(process));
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
