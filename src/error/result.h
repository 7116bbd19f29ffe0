// A value or an error record: the one way that code fails.
#pragma once

#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

#include "error/error.h"

namespace weft {

template <typename T>
class [[nodiscard]] Result;

template <>
class [[nodiscard]] Result<void> {
 public:
  Result() = default;
  Result(const Error& failure);

  explicit operator bool() const { return error_ == nullptr; }
  [[nodiscard]] const Error& error() const { return *error_; }

 private:
  std::shared_ptr<const Error> error_;
};

template <typename T>
class [[nodiscard]] Result {
 public:
  template <typename From = T>
    requires(std::is_convertible_v<From, T> && !std::is_same_v<std::remove_cvref_t<From>, Error> &&
             !std::is_same_v<std::remove_cvref_t<From>, Result>)
  Result(From&& value) : value_(std::in_place, std::forward<From>(value)) {}  // NOLINT(bugprone-forwarding-*)
  Result(const Error& failure) : status_(failure) {}

  explicit operator bool() const { return value_.has_value(); }
  [[nodiscard]] const Error& error() const { return status_.error(); }

  T& operator*() & { return *value_; }
  const T& operator*() const& { return *value_; }
  T&& operator*() && { return std::move(*value_); }
  T* operator->() { return &*value_; }
  const T* operator->() const { return &*value_; }

 private:
  std::optional<T> value_;
  Result<void> status_;
};

template <typename T>
T take_value(Result<T>& result) {
  if constexpr (!std::is_void_v<T>) return std::move(*result);
}

}  // namespace weft

// The value of a Result; on failure, the enclosing function returns the error.
#define WEFT_TRY(...) WEFT_TRY_AS(WEFT_JOIN(weft_result_, __COUNTER__), __VA_ARGS__)
#define WEFT_JOIN(left, right) WEFT_JOIN_EXPANDED(left, right)
#define WEFT_JOIN_EXPANDED(left, right) left##right
// NOLINTBEGIN(bugprone-macro-parentheses)
#define WEFT_TRY_AS(result, ...)        \
  __extension__({                       \
    auto result = (__VA_ARGS__);        \
    if (!result) return result.error(); \
    ::weft::take_value(result);         \
  })
// NOLINTEND(bugprone-macro-parentheses)
