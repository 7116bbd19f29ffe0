// The one pass over a whole module. It decodes next to nothing, and errs towards finding too much.
#include <elf.h>

#include <algorithm>
#include <cstring>

#include "patch/byte_search.h"
#include "patch/instruction_map.h"
#include "patch/jump_tables.h"
#include "symbols/sorted.h"

namespace weft::patch {
namespace {

// struct rseq_cs of <linux/rseq.h>.
struct RseqDescriptor {
  uint32_t version;
  uint32_t flags;
  uint64_t start;
  uint64_t length;
  uint64_t abort;
};

constexpr uint32_t kUsualRseqSignature = 0x53053053;
constexpr uint64_t kLongestRseqSection = 1 << 16;
constexpr uint32_t kRseqFlags = 7;
constexpr uint64_t kBytesAtOnce = 64 << 10;

// Of the entries after a table's end, these many say where else it could lead.
constexpr size_t kEntriesPastEnd = 16;

// Whether a 32-bit distance may follow: after a call, a jump, a jcc, an xbegin, or a RIP-relative ModRM byte.
auto leads_to_distance(Lanes before, Lanes byte) {
  return ((byte & 0xfe) == 0xe8) | ((before == 0x0f) & ((byte & 0xf0) == 0x80)) |
         ((before == 0xc7) & (byte == 0xf8)) | ((byte & 0xc7) == 0x05);
}

template <typename T>
T load(const uint8_t* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

// Finds the offsets below `end` in batches and without branches, which no predictor could get right.
template <typename Test, typename Visit>
void for_each_where(size_t end, Test holds, Visit visit) {
  std::array<size_t, 512> found{};
  for (size_t at = 0; at < end;) {
    size_t count = 0;
    for (const size_t last = std::min(end, at + found.size()); at < last; at++) {
      found[count] = at;
      count += holds(at) ? 1U : 0U;
    }
    std::ranges::for_each(std::span(found).first(count), visit);
  }
}

std::optional<FileAddress> target_of(const symbols::Module& module, const symbols::Relocation& relocation) {
  const auto addend = static_cast<uint64_t>(relocation.addend);
  if (relocation.type == R_X86_64_RELATIVE || relocation.type == R_X86_64_IRELATIVE)
    return FileAddress(addend);
  if (relocation.type != R_X86_64_64 && relocation.type != R_X86_64_GLOB_DAT) return std::nullopt;
  const auto symbol = module.find_symbol(relocation.symbol);
  return symbol ? std::optional(*symbol + addend) : std::nullopt;
}

}  // namespace

std::optional<FileAddress> InstructionMap::pointer_at(FileAddress address) const {
  if (const auto relocation = module_.relocation_at(address)) return target_of(module_, *relocation);
  if (module_.is_position_independent()) return std::nullopt;
  const auto value = read_at<uint64_t>(module_.bytes_at(address), 0);
  return value ? std::optional(FileAddress(*value)) : std::nullopt;
}

void InstructionMap::scan(std::span<const FileAddress> system_calls) {
  if (areas_.empty()) return;
  note_way_in(module_.entry_point());
  for (const FileAddress pad : module_.landing_pads()) note_way_in(pad);
  for (const Area& area : areas_) scan_distances(area);
  scan_signal_returns(system_calls);
  symbols::sort_and_deduplicate(taken_addresses_);
  scan_exported_symbols();
  scan_relocations();
  if (!module_.is_position_independent()) scan_absolute_addresses();
  scan_relative_tables();
}

void InstructionMap::scan_distances(const Area& area) {
  const uint8_t* bytes = area.bytes.data();
  const uint64_t low = areas_.front().range.begin.value;
  const uint64_t span = areas_.back().range.end.value - low;
  std::vector<FileAddress> recent(std::min<size_t>(area.bytes.size() / 64, 65'520) | 1U,
                                  FileAddress(UINT64_MAX));
  const ByteView leads = area.bytes.first(std::max<size_t>(area.bytes.size(), 4) - 4);
  for_each_pair_where(module_, leads, leads_to_distance, [&](size_t at) {
    const FileAddress target =
        area.range.begin + at + 5 + static_cast<uint64_t>(int64_t{load<int32_t>(bytes + at + 1)});
    const bool is_operand = bytes[at] < 0x40;
    if (is_operand && at > 1 && bytes[at - 1] == 0x8d && (bytes[at - 2] & 0xf8U) == 0x48) {
      // Most are taken again and again.
      if (std::exchange(recent[target.value % recent.size()], target) == target) return;
      taken_addresses_.push_back(target);
      return mark(target, kReferenced);
    }
    const std::optional<size_t> offset = target.value - low < span ? offset_of(target) : std::nullopt;
    const Suspect::Kind branch = bytes[at] == 0xe8 ? Suspect::Kind::call : Suspect::Kind::jump;
    if (offset) facts_.add({area.offset + at, *offset, is_operand ? Suspect::Kind::operand : branch});
  });
}

// mov $15,%rax or %eax; syscall
void InstructionMap::scan_signal_returns(std::span<const FileAddress> system_calls) {
  using namespace std::string_view_literals;
  for (const FileAddress call : system_calls) {
    module_.note_read(1);
    for (const std::string_view move : {"\x48\xc7\xc0\x0f\0\0\0"sv, "\xb8\x0f\0\0\0"sv}) {
      const FileAddress start = call - move.size();
      if (as_text(module_.bytes_at(start)).starts_with(move)) mark({start, call + 2}, kSignalReturn);
    }
  }
}

// Other modules can enter at any exported label, whatever its type.
void InstructionMap::scan_exported_symbols() {
  const symbols::Section* table = module_.find_section(".dynsym");
  if (table == nullptr) return;
  for (size_t at = 0; const auto symbol = read_at<Elf64_Sym>(table->bytes, at); at += sizeof(Elf64_Sym)) {
    const unsigned type = ELF64_ST_TYPE(symbol->st_info);
    if (symbol->st_shndx == SHN_UNDEF || type == STT_TLS) continue;
    mark(FileAddress(symbol->st_value), type == STT_OBJECT ? kReferenced | kRead : kReferenced);
  }
}

void InstructionMap::scan_relocations() {
  module_.for_each_relocation([&](const symbols::Relocation& relocation) {
    if (is_code(relocation.address)) mark({relocation.address, relocation.address + 8}, kRelocated);
    if (const auto target = target_of(module_, relocation)) note_code_pointer(relocation.address, *target);
  });
}

void InstructionMap::scan_absolute_addresses() {
  const uint64_t low = areas_.front().range.begin.value;
  const uint64_t span = areas_.back().range.end.value - low;
  for (const symbols::Segment& segment : module_.segments()) {
    const uint8_t* bytes = segment.bytes.data();
    const size_t size = segment.bytes.size();
    // Instructions hold addresses in four bytes.
    const uint64_t mask = segment.executable && low + span <= UINT32_MAX ? UINT32_MAX : UINT64_MAX;
    const auto leads_to_code = [=](size_t at) { return (load<uint64_t>(bytes + at) & mask) - low < span; };
    for_each_where(std::max<size_t>(size, 7) - 7, leads_to_code, [&](size_t at) {
      const auto value = load<uint64_t>(bytes + at);
      const FileAddress place = segment.range.begin + at;
      const FileAddress target(value & mask);
      const bool is_pointer = value - low < span;
      if (is_pointer && !is_code(place)) {
        note_code_pointer(place, target);
      } else if (is_pointer || !is_code(place) || (marks(target) & kEntered) != 0) {
        mark(target, kReferenced);
      } else {
        mark(target, kGuessed);
        if (const auto offset = offset_of(target))
          facts_.add({*offset_of(place), *offset, Suspect::Kind::address});
      }
    });
  }
}

void InstructionMap::note_way_in(FileAddress target) {
  if (const auto offset = offset_of(target)) facts_.add_way_in(*offset);
}

void InstructionMap::note_code_pointer(FileAddress place, FileAddress target) {
  if (!is_code(target)) return;
  note_way_in(target);
  if (place.value % sizeof(RseqDescriptor) == offsetof(RseqDescriptor, start)) {
    note_rseq_descriptor(place - offsetof(RseqDescriptor, start), target);
  }
}

void InstructionMap::note_rseq_descriptor(FileAddress descriptor, FileAddress start) {
  const auto fields = read_at<RseqDescriptor>(module_.bytes_at(descriptor), 0);
  if (!fields || fields->version != 0 || fields->flags > kRseqFlags) return;
  if (fields->length == 0 || fields->length > kLongestRseqSection) return;
  const auto abort = pointer_at(descriptor + offsetof(RseqDescriptor, abort));
  if (!abort || !is_code(*abort)) return;

  const symbols::Section* section = module_.find_section("__rseq_cs");
  const auto starts_unit = [&](FileAddress address) {
    const CodeStretch* stretch = stretch_at(address);
    return stretch != nullptr && stretch->range.begin == address;
  };
  const bool certain = (section != nullptr && section->range.contains(descriptor)) ||
                       read_at<uint32_t>(module_.bytes_at(*abort - 4), 0) == kUsualRseqSignature;
  if (!certain && (starts_unit(start) || starts_unit(*abort))) return;
  // The store that arms the section comes just before it, and the kernel disarms a thread that it finds
  // anywhere else, such as in a detour between the two.
  mark({start - 1, start + fields->length}, kRseq);
  mark({*abort - 4, *abort}, kRseq);
}

void InstructionMap::scan_relative_tables() {
  FileAddress noted;
  for (const FileAddress base : taken_addresses_) {
    if (base - noted >= kBytesAtOnce) {
      module_.note_read(kBytesAtOnce);
      noted = base;
    }
    const std::vector<FileAddress> targets = relative_table(*this, base);
    if (targets.empty()) continue;
    const auto note_table_at = [&](FileAddress target) {
      const std::optional<size_t> offset = offset_of(target);
      if (offset) facts_.add_table(*offset, static_cast<uint32_t>(tables_.size()));
      return offset.has_value();
    };
    for (const FileAddress target : targets) {
      note_way_in(target);
      note_table_at(target);
    }
    const ByteView entries = module_.bytes_at(base);
    for (size_t index = targets.size(); index < targets.size() + kEntriesPastEnd; index++) {
      const auto target = relative_entry(entries, index, base);
      if (!target || !note_table_at(*target)) break;
    }
    tables_.push_back({base, targets.size()});
  }
}

// The address that seemed to end the table may have been a pointer into it.
void InstructionMap::follow_table_past_its_end(const RelativeTable& table) {
  const ByteView entries = module_.bytes_at(table.base);
  for (size_t index = table.sure_entries; index < table.sure_entries + kLongestTable; index++) {
    const auto target = relative_entry(entries, index, table.base);
    if (!target || decoded_instruction(*target) == nullptr) break;
    mark(*target, kReferenced);
  }
}

}  // namespace weft::patch
