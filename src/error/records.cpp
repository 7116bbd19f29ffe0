#include "error/records.h"

#include <fmt/format.h>
#include <weft/error_words.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <deque>

#include "error/c/log.h"
#include "error/catalogue.h"
#include "error/file_owner.h"

namespace weft {
namespace {

struct FieldEncoder {
  weft_field operator()(int64_t number) const { return weft_signed(name, number); }
  weft_field operator()(Errno cause) const { return weft_errno(name, cause.number); }
  weft_field operator()(Hex number) const { return weft_hex(name, number.value); }
  weft_field operator()(const std::string& text) const {
    return weft_data(name, WEFT_FIELD_TEXT, text.data(), text.size());
  }
  weft_field operator()(const std::vector<std::string>& list) const {
    std::string& joined = storage.emplace_back();
    for (const std::string& text : list) joined += text + '\0';
    return weft_data(name, WEFT_FIELD_LIST, joined.data(), joined.size());
  }
  weft_field operator()(const Excerpt& excerpt) const {
    const size_t offset = std::min<size_t>(excerpt.offset, excerpt.text.size());
    return (*this)(storage.emplace_back(excerpt.text.substr(offset, excerpt.length)));
  }

  const char* name;
  std::deque<std::string>& storage;
};

void add_record(weft_errors& errors, const Error& cause) {
  const weft_entry* entry = find_in_catalogue(cause.name);
  if (entry == nullptr) return;
  std::deque<std::string> storage;
  std::vector<weft_field> fields;
  fields.reserve(cause.fields.size());
  for (const ErrorField& field : cause.fields)
    fields.push_back(std::visit(FieldEncoder{field.name.c_str(), storage}, field.value));
  weft_errors_add(&errors, &entry->source, &entry->error, fields.data(), fields.size());
}

weft_errors encode_into(std::vector<uint8_t>& bytes, std::span<const Error> causes) {
  weft_errors errors{.needed = 512};
  do {
    bytes.resize(errors.needed);
    weft_errors_start(&errors, bytes.data(), bytes.size());
    for (const Error& cause : causes) add_record(errors, cause);
  } while (errors.state == WEFT_ERRORS_OUT_OF_SPACE);
  bytes.resize(errors.size);
  return errors;
}

std::vector<std::string> split_list(std::string_view texts) {
  std::vector<std::string> list;
  while (!texts.empty()) {
    list.emplace_back(texts.substr(0, texts.find('\0')));
    texts.remove_prefix(std::min(texts.size(), list.back().size() + 1));
  }
  return list;
}

ErrorField decode_field(const weft_field& field) {
  const std::string_view name(field.name, field.name_size);
  const std::string_view text(static_cast<const char*>(field.data), field.size);
  switch (field.type) {
    case WEFT_FIELD_UNSIGNED:
      if (field.number > INT64_MAX) return {name, Hex{field.number}};
      [[fallthrough]];
    case WEFT_FIELD_SIGNED:
      return {name, field.number};
    case WEFT_FIELD_HEX:
      return {name, Hex{field.number}};
    case WEFT_FIELD_ERRNO:
      return {name, Errno{static_cast<int>(field.number)}};
    case WEFT_FIELD_TEXT:
      return {name, text};
    case WEFT_FIELD_LIST:
      return {name, split_list(text)};
    default:
      return {name,
              fmt::format("{:02x}",
                          fmt::join(std::span(static_cast<const uint8_t*>(field.data), field.size), ""))};
  }
}

}  // namespace

std::vector<uint8_t> encode_records(std::span<const Error> causes) {
  std::vector<uint8_t> bytes;
  encode_into(bytes, causes);
  return bytes;
}

Error decode_record(const weft_record& record, std::string name) {
  Error decoded{std::move(name)};
  weft_field field{};
  for (size_t position = 0; weft_record_next_field(&record, &position, &field) != 0;)
    decoded.fields.push_back(decode_field(field));
  return decoded;
}

std::vector<Error> collect_records(const std::function<void(weft_errors*)>& produce) {
  std::array<uint8_t, 8192> room{};
  weft_errors errors{};
  weft_errors_start(&errors, room.data(), room.size());
  produce(&errors);

  weft_reader reader{};
  weft_reader_start(&reader, errors.buffer, errors.size);
  std::vector<Error> causes;
  for (weft_record record{}; weft_reader_next(&reader, &record) == WEFT_READ_RECORD;) {
    if (const weft_entry* entry = find_in_catalogue(record))
      causes.push_back(decode_record(record, entry->name));
  }
  return causes;
}

Result<void> append_to_log(const std::string& path, std::span<const Error> causes, size_t limit) {
  std::vector<uint8_t> bytes;
  const weft_errors errors = encode_into(bytes, causes);
  const FileOwner owner = owner_of_outputs();
  if (weft_errors_log_for(&errors, path.c_str(), limit, owner.user, owner.group) == 0) return {};
  if (errno == EPERM || errno == ELOOP) return error("log.not_private", {{"path", path}});
  if (errno == EILSEQ) return error("log.not_a_log", {{"path", path}});
  return error("log.cannot_write", {{"path", path}, {"errno", Errno{errno}}});
}

}  // namespace weft
