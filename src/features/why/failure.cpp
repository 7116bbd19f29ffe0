#include "features/why/failure.h"

#include <sys/stat.h>

#include <algorithm>
#include <charconv>

#include "base/descriptor.h"
#include "capture/plan.h"
#include "process/proc_files.h"

namespace weft::why {
namespace {

// The kernel's PROC_USER_INIT_INO.
constexpr uint32_t kFirstUserNamespace = 0xeffffffd;

std::optional<uint64_t> noted_after(const weft_name_change* table, std::string_view name, uint64_t time_ns) {
  uint64_t hash = 0;
  for (size_t back = 1; back <= std::min<size_t>(name.size(), WEFT_HASHED_CHARACTERS); back++) {
    hash = weft_hash_step(hash, static_cast<uint8_t>(name[name.size() - back]));
  }
  const volatile weft_name_change& change = table[hash % WEFT_NAME_CHANGES];
  const uint64_t noted_ns = change.time_ns;
  return change.hash == hash && noted_ns > time_ns ? std::optional(noted_ns) : std::nullopt;
}

}  // namespace

Failure::Failure(const weft_failure_plans& plans, const weft_report_head& report, ByteView data,
                 const weft_failure_state* changes)
    : head(report),
      scene(report.scene),
      plan(*weft_failure_plan_of(&plans, report.call.number, report.call.is_32_bit)),
      copies_(*weft_plan_of(&plans.copies, report.call.number, report.call.is_32_bit)),
      data_(data),
      changes_(changes) {
  call = capture::call_from(plans.copies, head.call, part(WEFT_CALL_DATA));
  for (size_t slot = 0; slot < descriptor_names_.size(); slot++) {
    const size_t index = plan.files[slot];
    if (index >= WEFT_CALL_ARGUMENTS || call.int_argument(index) < 0) continue;
    descriptor_names_[slot] = name_of(slot);
    if (descriptor_names_[slot].empty()) continue;
    call.contents[index] = {trace::ValueStatus::present, descriptor_names_[slot]};
  }
}

bool Failure::is_call(std::initializer_list<uint32_t> numbers) const {
  return !call.is_32_bit && std::ranges::find(numbers, call.number) != numbers.end();
}

std::optional<size_t> Failure::index_of(std::string_view name) const {
  const syscalls::Signature* signature = call.signature();
  for (size_t index = 0; signature != nullptr && index < signature->parameters.size(); index++) {
    if (signature->parameters[index].name == name) return index;
  }
  return std::nullopt;
}

uint64_t Failure::argument(std::string_view name) const {
  const std::optional<size_t> index = index_of(name);
  return index ? call.arguments[*index] : 0;
}

syscalls::Content Failure::content(std::string_view name) const {
  const std::optional<size_t> index = index_of(name);
  return index ? call.contents[*index] : syscalls::Content{};
}

std::optional<std::string> Failure::text_at(size_t index) const {
  const syscalls::Content& copied = call.contents[index];
  if (!copied.is_present()) return std::nullopt;
  if (!copied.is_truncated()) return std::string(copied.bytes);
  for (size_t number = 0; number < WEFT_CALL_COPIES; number++) {
    const ByteView whole = part(WEFT_LONG_STRINGS + number);
    if (copies_.copies[number].argument == index && !whole.empty()) return std::string(as_text(whole));
  }
  return std::nullopt;
}

ByteView Failure::part(size_t number) const {
  return slice(data_, head.offsets[number], head.sizes[number]).value_or(ByteView{});
}

std::vector<std::string> Failure::names_of(size_t slot) const {
  const std::vector<std::string_view> upwards = split(as_text(part(WEFT_FILE_NAMES + slot)), {"\0", 1});
  return {upwards.rbegin(), upwards.rend()};
}

std::string Failure::name_of(size_t slot) const {
  const weft_file& file = scene.files[slot];
  std::vector<std::string> names = names_of(slot);
  if (file.has_whole_name == 0) {
    if (S_ISFIFO(file.mode) && names.empty()) return "pipe";
    if (names.size() <= 1) return names.empty() ? "" : names.front();
  } else if (const std::vector<std::string> root = names_of(WEFT_ROOT_FILE);
             std::ranges::mismatch(root, names).in1 == root.end()) {
    names.erase(names.begin(), names.begin() + std::ssize(root));
  }
  std::string path = file.has_whole_name != 0 ? "" : "...";
  for (const std::string& name : names) path.append("/").append(name);
  return path.empty() ? "/" : path;
}

bool Failure::has(int capability) const {
  return (scene.credentials.effective_capabilities >> capability & 1U) != 0;
}

bool Failure::has_everywhere(int capability) const { return has(capability) && is_in_first_user_namespace(); }

bool Failure::is_in_first_user_namespace() const { return scene.user_namespace == kFirstUserNamespace; }

std::optional<uint64_t> Failure::later_creation_of(std::string_view name) const {
  return is_held() ? std::nullopt : noted_after(changes_->created, name, head.call.time_ns);
}

std::optional<uint64_t> Failure::later_change_of(std::string_view name) const {
  return is_held() ? std::nullopt : noted_after(changes_->altered, name, head.call.time_ns);
}

Error Failure::seen_later(Error cause) const { return is_held() ? cause : inferred(std::move(cause)); }

Error inferred(Error cause) {
  if (cause.find("evidence") == nullptr) cause.fields.emplace_back("evidence", "inferred");
  return cause;
}

Error unknown_cause() { return error("why.unknown"); }
bool is_unknown(const Error& cause) { return cause.name == "why.unknown"; }

int64_t amount(uint64_t number) { return static_cast<int64_t>(std::min<uint64_t>(number, INT64_MAX)); }

std::optional<int64_t> read_number(const std::string& path) {
  const Result<std::string> text = read_file(path);
  int64_t number = 0;
  if (!text || std::from_chars(text->data(), text->data() + text->size(), number).ec != std::errc{})
    return std::nullopt;
  return number;
}

std::string_view value_in(std::string_view text, std::string_view key) {
  for (std::string_view line : split(text, "\n")) {
    if (!line.starts_with(key)) continue;
    return line.substr(std::min(line.find_first_not_of(" \t", key.size()), line.size()));
  }
  return {};
}

uint64_t number_in(std::string_view text, int base) {
  uint64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number, base);
  return number;
}

uint32_t namespace_of(int32_t tid, std::string_view kind) {
  struct stat space {};
  if (stat(process::proc_path(tid, "ns/").append(kind).c_str(), &space) != 0) return 0;
  return static_cast<uint32_t>(space.st_ino);
}

}  // namespace weft::why
