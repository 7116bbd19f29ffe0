// The one pass over a whole module. It decodes next to nothing, and errs towards finding too much.
#include <elf.h>

#include <algorithm>
#include <cstring>

#include "patch/instruction_map.h"
#include "patch/jump_tables.h"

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

// What a byte says about the four after it, from least to most sure.
enum Lead : uint8_t { kNoLead, kSecondOfTwo, kBranchOpcode, kRipRelative };

constexpr std::array<Lead, 256> kLeads = [] {
  std::array<Lead, 256> leads{};
  for (size_t modrm = 0x05; modrm < 0x40; modrm += 8) leads[modrm] = kRipRelative;
  for (size_t opcode = 0x80; opcode < 0x90; opcode++) leads[opcode] = kSecondOfTwo;
  leads[0xf8] = kSecondOfTwo;
  leads[0xe8] = kBranchOpcode;
  leads[0xe9] = kBranchOpcode;
  return leads;
}();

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
  const auto relocations = module_.relocations();
  const auto found = std::ranges::lower_bound(relocations, address, {}, &symbols::Relocation::address);
  if (found != relocations.end() && found->address == address) return target_of(module_, *found);
  if (module_.is_position_independent()) return std::nullopt;
  const auto value = read_at<uint64_t>(module_.bytes_at(address), 0);
  return value ? std::optional(FileAddress(*value)) : std::nullopt;
}

void InstructionMap::scan() {
  if (areas_.empty()) return;
  note_way_in(module_.entry_point());
  for (const FileAddress pad : module_.landing_pads()) note_way_in(pad);
  for (const Area& area : areas_) {
    scan_distances(area);
    scan_signal_returns(area);
  }
  std::ranges::sort(taken_addresses_);
  taken_addresses_.erase(std::ranges::unique(taken_addresses_).begin(), taken_addresses_.end());
  scan_exported_symbols();
  scan_relocations();
  if (!module_.is_position_independent()) scan_absolute_addresses();
  scan_relative_tables();
}

void InstructionMap::scan_distances(const Area& area) {
  const uint8_t* bytes = area.bytes.data();
  const auto leads_to_distance = [bytes](size_t at) {
    const Lead lead = kLeads[bytes[at]];
    const uint8_t before = bytes[std::max<size_t>(at, 1) - 1];
    const bool completes_opcode = before == (bytes[at] == 0xf8 ? 0xc7 : 0x0f);
    return lead + (completes_opcode ? 1 : 0) > kSecondOfTwo;
  };
  for_each_where(std::max<size_t>(area.bytes.size(), 4) - 4, leads_to_distance, [&](size_t at) {
    const Lead lead = kLeads[bytes[at]];
    const uint8_t before = at > 0 ? bytes[at - 1] : 0;
    const FileAddress source = area.range.begin + at;
    const FileAddress target = source + 5 + static_cast<uint64_t>(int64_t{load<int32_t>(bytes + at + 1)});
    if (lead == kRipRelative && before == 0x8d && at > 1 && (bytes[at - 2] & 0xf8U) == 0x48) {
      taken_addresses_.push_back(target);
      return mark(target, kReferenced);
    }
    add_suspect(source, target, lead == kRipRelative ? Suspect::Kind::operand : Suspect::Kind::branch);
  });
}

void InstructionMap::add_suspect(FileAddress source, FileAddress target, Suspect::Kind kind) {
  const auto offset = offset_of(target);
  if (!offset || (marks_[*offset] & kEntered) != 0) return;
  uint32_t& bucket = buckets_[*offset / kBucketSize];
  suspects_.push_back({source, target, bucket, kind});
  bucket = static_cast<uint32_t>(suspects_.size());
}

// Those to the starts of functions are not among the suspects.
void InstructionMap::scan_long_branches() {
  for (const Area& area : areas_) {
    const uint8_t* bytes = area.bytes.data();
    for (size_t at = 0; at + 5 <= area.bytes.size(); at++) {
      const Lead lead = kLeads[bytes[at]];
      const bool is_conditional = lead == kSecondOfTwo && at > 0 && bytes[at - 1] == 0x0f;
      if (lead != kBranchOpcode && !is_conditional) continue;
      const FileAddress source = area.range.begin + at;
      const FileAddress target = source + 5 + static_cast<uint64_t>(int64_t{load<int32_t>(bytes + at + 1)});
      if (is_code(target)) long_branches_.push_back({target, source});
    }
  }
  std::ranges::sort(long_branches_);
}

// mov $15,%rax or %eax; syscall
void InstructionMap::scan_signal_returns(const Area& area) {
  constexpr std::string_view kTail("\x0f\0\0\0\x0f\x05", 6);
  const std::string_view text = as_text(area.bytes);
  for (size_t from = 0;;) {
    const void* found = memmem(text.data() + from, text.size() - from, kTail.data(), kTail.size());
    if (found == nullptr) return;
    const auto at = static_cast<size_t>(static_cast<const char*>(found) - text.data());
    from = at + kTail.size();
    for (const std::string_view move : {"\x48\xc7\xc0", "\xb8"}) {
      if (!text.substr(0, at).ends_with(move)) continue;
      mark({area.range.begin + (at - move.size()), area.range.begin + from}, kSignalReturn);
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
  for (const symbols::Relocation& relocation : module_.relocations()) {
    if (is_code(relocation.address)) mark({relocation.address, relocation.address + 8}, kRelocated);
    if (const auto target = target_of(module_, relocation)) note_code_pointer(relocation.address, *target);
  }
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
        add_suspect(place, target, Suspect::Kind::address);
      }
    });
  }
}

void InstructionMap::note_way_in(FileAddress target) {
  mark(target, kEntered);
  ways_in_.push_back(target);
}

void InstructionMap::note_code_pointer(FileAddress place, FileAddress target) {
  if (!is_code(target)) return;
  note_way_in(target);
  if (place.value % sizeof(RseqDescriptor) == offsetof(RseqDescriptor, start)) {
    note_rseq_descriptor(place - offsetof(RseqDescriptor, start));
  }
}

void InstructionMap::note_rseq_descriptor(FileAddress descriptor) {
  const auto fields = read_at<RseqDescriptor>(module_.bytes_at(descriptor), 0);
  if (!fields || fields->version != 0 || fields->flags > kRseqFlags) return;
  if (fields->length == 0 || fields->length > kLongestRseqSection) return;
  const auto start = pointer_at(descriptor + offsetof(RseqDescriptor, start));
  const auto abort = pointer_at(descriptor + offsetof(RseqDescriptor, abort));
  if (!start || !abort || !is_code(*abort)) return;

  const symbols::Section* section = module_.find_section("__rseq_cs");
  const auto starts_unit = [&](FileAddress address) {
    const CodeStretch* stretch = stretch_at(address);
    return stretch != nullptr && stretch->range.begin == address;
  };
  const bool certain = (section != nullptr && section->range.contains(descriptor)) ||
                       read_at<uint32_t>(module_.bytes_at(*abort - 4), 0) == kUsualRseqSignature;
  if (!certain && (starts_unit(*start) || starts_unit(*abort))) return;
  // The store that arms the section comes just before it, and the kernel disarms a thread that it finds
  // anywhere else, such as in a detour between the two.
  mark({*start - 1, *start + fields->length}, kRseq);
  mark({*abort - 4, *abort}, kRseq);
}

void InstructionMap::scan_relative_tables() {
  std::vector<std::pair<FileAddress, size_t>> tables;
  for (const FileAddress base : taken_addresses_) {
    const std::vector<FileAddress> targets = relative_table(*this, base);
    for (const FileAddress target : targets) note_way_in(target);
    if (!targets.empty()) tables.emplace_back(base, targets.size());
  }
  // The address that seemed to end a table may have been a pointer into it.
  for (const auto& [base, size] : tables) {
    const ByteView entries = module_.bytes_at(base);
    for (size_t index = size; index < size + kLongestTable; index++) {
      const auto target = relative_entry(entries, index, base);
      if (!target || decoded_instruction(*target) == nullptr) break;
      mark(*target, kReferenced);
    }
  }
}

}  // namespace weft::patch
