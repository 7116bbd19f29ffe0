#include "error/error.h"

#include <cerrno>
#include <utility>

#include "error/result.h"

namespace weft {

ErrorField::ErrorField(std::string_view field_name, std::string_view text)
    : name(field_name), value(std::string(text)) {}
ErrorField::ErrorField(std::string_view field_name, std::vector<std::string> list)
    : name(field_name), value(std::move(list)) {}
ErrorField::ErrorField(std::string_view field_name, Errno number) : name(field_name), value(number) {}
ErrorField::ErrorField(std::string_view field_name, Hex number) : name(field_name), value(number) {}
ErrorField::ErrorField(std::string_view field_name, Excerpt excerpt)
    : name(field_name), value(std::move(excerpt)) {}

ErrorField::ErrorField(const ErrorField& other) = default;
ErrorField::ErrorField(ErrorField&& other) noexcept = default;
ErrorField& ErrorField::operator=(const ErrorField& other) = default;
ErrorField& ErrorField::operator=(ErrorField&& other) noexcept = default;
ErrorField::~ErrorField() = default;

Result<void>::Result(const Error& failure) : error_(std::make_shared<const Error>(failure)) {}

const ErrorField::Value* Error::find(std::string_view field_name) const {
  for (const ErrorField& field : fields) {
    if (field.name == field_name) return &field.value;
  }
  return nullptr;
}

Error error(std::string_view name, std::initializer_list<ErrorField> fields) {
  return {std::string(name), fields};
}

Error system_error(std::string_view call) {
  const Errno cause{errno};
  return error("system.call_failed", {{"call", call}, {"errno", cause}});
}

}  // namespace weft
