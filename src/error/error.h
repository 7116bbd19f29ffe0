// An error is a record: which error, and typed fields. Its words live in the catalogue.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace weft {

struct Errno {
  int number = 0;
};

// An integer that reads best in hexadecimal.
struct Hex {
  uint64_t value = 0;
};

// A stretch of the user's text, shown with a caret under it.
struct Excerpt {
  std::string text;
  uint32_t offset = 0;
  uint32_t length = 1;
};

struct ErrorField {
  using Value = std::variant<int64_t, std::string, std::vector<std::string>, Errno, Hex, Excerpt>;

  ErrorField() = default;
  ErrorField(std::string_view field_name, std::integral auto number)
      : name(field_name), value(static_cast<int64_t>(number)) {}
  ErrorField(std::string_view field_name, std::string_view text);
  ErrorField(std::string_view field_name, std::vector<std::string> list);
  ErrorField(std::string_view field_name, Errno number);
  ErrorField(std::string_view field_name, Hex number);
  ErrorField(std::string_view field_name, Excerpt excerpt);
  // Nearly every function can fail, so inline copies of these would slow the build.
  ErrorField(const ErrorField& other);
  ErrorField(ErrorField&& other) noexcept;
  ErrorField& operator=(const ErrorField& other);
  ErrorField& operator=(ErrorField&& other) noexcept;
  ~ErrorField();

  std::string name;
  Value value;
};

// Notices and the reasons for skipping a site are records too.
struct Error {
  std::string name;
  std::vector<ErrorField> fields;

  [[nodiscard]] const ErrorField::Value* find(std::string_view field_name) const;
};

// `name` is a literal with an entry in the catalogue, which `./dev lint` checks.
[[nodiscard]] Error error(std::string_view name, std::initializer_list<ErrorField> fields = {});

// A system call failed in a way that has no better explanation. Reads errno.
[[nodiscard]] Error system_error(std::string_view call);

}  // namespace weft
