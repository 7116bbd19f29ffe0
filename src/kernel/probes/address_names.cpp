#include "kernel/probes/address_names.h"

#include <algorithm>

#include "symbols/code_description.h"
#include "trace/code_word.h"
#include "trace/records.h"

namespace weft::kernel {
namespace {

using symbols::KernelSymbol;
using trace::ValueStatus;

// What lies between a site and the probe's program. Generated code has no symbol.
bool is_plumbing(const KernelSymbol* function) {
  constexpr std::string_view kPrefixes[] = {"bpf_get_stack", "bpf_trace_run", "__bpf_trace_", "__traceiter_"};
  return function == nullptr || std::ranges::any_of(kPrefixes, [&](std::string_view prefix) {
           return function->name.starts_with(prefix);
         });
}

}  // namespace

void AddressNames::prepare(std::span<uint8_t> record, SourceOutput& output) {
  const auto fields = record.empty() ? fields_.end() : fields_.find(trace::frame_of(record).schema);
  if (fields == fields_.end()) return;
  for (const auto& [slot, is_return_address] : fields->second) {
    if (slot.status_offset && read_at<ValueStatus>(record, *slot.status_offset) > ValueStatus::truncated)
      continue;
    if (slot.encoding == trace::Encoding::stack) {
      prepare_stack(record, slot.offset, output);
    } else {
      const uint64_t address = read_at<uint64_t>(record, slot.offset).value_or(0);
      name(is_return_address ? address : trace::own_address_word(address), is_return_address, output);
    }
  }
}

// The first address is the site's, or 0 for a tracepoint. The trampoline of fentry or fexit looks as if its
// function had called it, so that function appears on both sides of it.
std::vector<uint64_t> AddressNames::without_own_frames(ByteView stack) const {
  ByteReader reader(stack);
  std::vector<uint64_t> kept = {reader.read<uint64_t>()};
  const KernelSymbol* last_named = kernel_.function_at(kept.front());
  size_t unnamed = 0;
  bool is_leading = true;
  bool follows_plumbing = false;
  while (reader.remaining() != 0) {
    const auto address = reader.read<uint64_t>();
    const KernelSymbol* function = kernel_.function_at(address - 1);
    if (is_leading && is_plumbing(function) && !kernel_.hides_addresses()) {
      follows_plumbing = true;
      continue;
    }
    is_leading = false;
    if (function != nullptr && function == last_named && (follows_plumbing || unnamed != 0)) {
      kept.resize(kept.size() - unnamed);
    } else {
      kept.push_back(address);
    }
    follows_plumbing = false;
    unnamed = function == nullptr ? unnamed + 1 : 0;
    if (function != nullptr) last_named = function;
  }
  if (kept.front() == 0) kept.erase(kept.begin());
  return kept;
}

void AddressNames::prepare_stack(std::span<uint8_t> record, size_t span_offset, SourceOutput& output) {
  TailSpan span = read_at<TailSpan>(record, span_offset).value_or(TailSpan{});
  const std::optional<ByteView> stack = slice(record, span.offset, span.size);
  if (!stack || stack->empty() || stack->size() % 8 != 0) return;
  const uint64_t site = *read_at<uint64_t>(*stack, 0);
  std::vector<uint64_t> frames = without_own_frames(*stack);
  if (site != 0 && !trace::is_own_address(site)) frames.front() = trace::own_address_word(site);
  for (size_t index = 0; index < frames.size(); index++) {
    name(frames[index], true, output);
    std::ranges::copy(bytes_of(frames[index]), record.subspan(span.offset + 8 * index).begin());
  }
  span.size = static_cast<uint16_t>(8 * frames.size());
  std::ranges::copy(bytes_of(span), record.subspan(span_offset).begin());
}

void AddressNames::name(uint64_t word, bool is_frame, SourceOutput& output) {
  if (word == 0 || named_.contains(word)) return;
  std::optional<trace::Symbol> symbol = kernel_.describe(trace::instruction_in(word));
  if (!symbol && !is_frame) return;
  if (symbol) symbol->address = RuntimeAddress(word);
  named_.insert(word);
  output.name(symbol ? *symbol : symbols::describe_unknown_code(word));
}

}  // namespace weft::kernel
