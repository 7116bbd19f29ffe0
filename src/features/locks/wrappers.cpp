#include "features/locks/wrappers.h"

#include <algorithm>
#include <atomic>

#include "symbols/function_names.h"

namespace weft::locks {
namespace {

// In place of the address of code that has been unloaded. A search goes on past it.
constexpr uint64_t kUnloadedCall = 1;

bool speaks_of_locks(std::string_view name) {
  return std::ranges::any_of(std::array{"mutex", "lock", "cond"},
                             [&](const char* word) { return name.find(word) != std::string_view::npos; });
}

void insert_wrapper_call(const layout::WrapperCall& call, layout::CommonLocks& common) {
  const uint32_t hash = static_cast<uint32_t>(call.return_address) * layout::kLockHashFactor;
  const auto places = std::span(common.wrapper_calls).subspan(hash >> (32 - layout::kWrapperCallBits));
  for (layout::WrapperCall& place : places.first(layout::kLongestLockSearch)) {
    if (place.return_address > kUnloadedCall) continue;
    place = {kUnloadedCall, call.frame_offset, call.saved_rbp, call.is_from_rbp};
    return std::atomic_ref(place.return_address).store(call.return_address);
  }
}

// Bytes that only look like a call do no harm, since nothing returns to them.
void publish_calls_of(const symbols::Image& image, FileRange function, layout::CommonLocks& common) {
  using Base = symbols::UnwindRow::Base;
  const std::string_view code = as_text(image.module->bytes_at(function.begin)).substr(0, function.size());
  for (const std::string_view opcode : {"\xe8", "\xff\x15"}) {
    for (size_t at = code.find(opcode); at != std::string_view::npos; at = code.find(opcode, at + 1)) {
      const FileAddress after = function.begin + at + opcode.size() + sizeof(int32_t);
      if (after > function.end) break;
      const symbols::UnwindRow row = image.module->unwind_row_at(after - 1);
      if (row.base != Base::rsp && row.base != Base::rbp) continue;
      insert_wrapper_call(
          {image.bias.to_runtime(after).value, row.offset, row.saved_rbp, row.base == Base::rbp}, common);
    }
  }
}

}  // namespace

bool is_lock_wrapper(std::string_view name) {
  const std::vector<std::string_view> parts = symbols::name_components(name);
  const bool is_of_library = std::ranges::any_of(
      std::array{"std::", "boost::", "__gnu_cxx::", "__gthread_", "__glibcxx_", "__interceptor_"},
      [&](const char* prefix) { return name.starts_with(prefix); });
  return is_of_library && std::ranges::any_of(parts, [](std::string_view part) {
           return speaks_of_locks(part.substr(0, part.find('<')));
         });
}

void publish_lock_wrappers(std::span<const recording::LoadedImage* const> images,
                           layout::CommonLocks& common) {
  for (layout::WrapperCall& call : common.wrapper_calls) {
    if (call.return_address <= kUnloadedCall) continue;
    for (const recording::LoadedImage* image : images) {
      if (image->range.contains(RuntimeAddress(call.return_address))) call.return_address = kUnloadedCall;
    }
  }
  for (const recording::LoadedImage* image : images) {
    for (const symbols::CodeUnit& unit : image->module().code_units()) {
      if (unit.name.starts_with('_') && speaks_of_locks(unit.name) &&
          is_lock_wrapper(symbols::source_name(unit.name)))
        publish_calls_of(image->image, unit.range, common);
    }
  }
}

}  // namespace weft::locks
