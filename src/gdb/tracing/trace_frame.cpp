#include "gdb/tracing/trace_frame.h"

#include <fmt/format.h>

#include "base/x86_64.h"
#include "gdb/packet.h"

namespace weft::gdb {
namespace {

// Linux gives all 64-bit code these.
constexpr uint64_t kKernelCodeSegment = 0x10;
constexpr uint64_t kUserStackSegment = 0x2b;

// GDB refuses a file with a longer line. Only a tracepoint's actions or their source can be so long.
constexpr size_t kMaxTraceFileLine = 999;

void add_file_line(std::string& text, std::string_view kind, std::string_view line) {
  if (kind.size() + 1 + line.size() <= kMaxTraceFileLine) text += fmt::format("{} {}\n", kind, line);
}

}  // namespace

RegisterFile TraceFrame::registers() const {
  RegisterFile file;
  file.set(kRip, address.value);
  if (!collected.registers) return file;
  for (size_t number = 0; number < kRip; number++) file.set(number, collected.registers->general[number]);
  file.set(kEflags, collected.registers->flags);
  file.set(kCs, in_kernel ? kKernelCodeSegment : kCodeSegment64);
  if (!in_kernel) file.set(kCs + 1, kUserStackSegment);
  for (const auto& [index, halves] : collected.vectors) file.set(kXmm0 + index, bytes_of(halves));
  return file;
}

ByteView TraceFrame::memory(uint64_t start, uint64_t size) const {
  for (const agent::CollectedMemory& block : collected.memory) {
    if (start - block.address >= block.bytes.size()) continue;
    const ByteView rest = ByteView(block.bytes).subspan(start - block.address);
    return rest.first(std::min(size, rest.size()));
  }
  return {};
}

std::optional<uint64_t> TraceFrame::variable(uint64_t number) const {
  std::optional<uint64_t> last;
  for (const auto& [each, value] : collected.variables)
    if (each == number) last = value;
  return last;
}

std::string TraceFrame::contents() const {
  std::string xml = "<traceframe-info>\n";
  for (const agent::CollectedMemory& block : collected.memory)
    xml += fmt::format("<memory start=\"{:#x}\" length=\"{:#x}\"/>\n", block.address, block.bytes.size());
  for (const auto& [number, value] : collected.variables) xml += fmt::format("<tvar id=\"{}\"/>\n", number);
  return xml + "</traceframe-info>\n";
}

void TraceFrame::append_to_file(Bytes& file, size_t register_block_size) const {
  const RegisterFile all = registers();
  append_file_frame(file, tracepoint,
                    collected.registers ? all.block().first(register_block_size) : ByteView(), collected);
}

std::string TraceFileHeader::text() const {
  std::string text = fmt::format("\x7fTRACE0\nR {:x}\n", register_block_size);
  for (PacketReader lines(description); !lines.at_end(); lines.skip("\n"))
    add_file_line(text, "tdesc", lines.until("\n"));
  add_file_line(text, "status", status);
  for (const std::string& line : variables) add_file_line(text, "tsv", line);
  for (const std::string& line : tracepoints) add_file_line(text, "tp", line);
  return text + "\n";
}

void append_file_frame(Bytes& file, uint16_t tracepoint, ByteView registers, const agent::Frame& collected) {
  append(file, bytes_of(tracepoint));
  append(file, bytes_of(uint32_t{0}));
  const size_t start = file.size();
  if (!registers.empty()) {
    file.push_back('R');
    append(file, registers);
  }
  for (const agent::CollectedMemory& block : collected.memory) {
    file.push_back('M');
    append(file, bytes_of(block.address));
    append(file, bytes_of(static_cast<uint16_t>(block.bytes.size())));
    append(file, block.bytes);
  }
  for (const auto& [number, value] : collected.variables) {
    file.push_back('V');
    append(file, bytes_of(uint32_t{number}));
    append(file, bytes_of(value));
  }
  const auto size = static_cast<uint32_t>(file.size() - start);
  std::memcpy(&file[start - sizeof size], &size, sizeof size);
}

}  // namespace weft::gdb
