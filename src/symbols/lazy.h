#pragma once

#include <optional>

namespace weft::symbols {

// A value that is made on first use.
template <typename T>
class Lazy {
 public:
  template <typename Make>
  T& get(const Make& make) const {
    if (!value_) value_.emplace(make());
    return *value_;
  }

 private:
  mutable std::optional<T> value_;
};

}  // namespace weft::symbols
