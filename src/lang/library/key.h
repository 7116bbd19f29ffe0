// What a probe looks for in a map or a set: a number or a string.
#pragma once

#include "lang/library/shapes.h"

namespace weft::lang::library {

class Key {
 public:
  // `stored` is any of the container's keys.
  static Result<Key> of(const Value& wanted, const Value& stored);

  // These give 0 or 1.
  [[nodiscard]] NodeRef equals(const Value& stored) const;
  [[nodiscard]] NodeRef follows(const Value& stored) const;

  // Whether the library's default order is that of follows(). An enum or a pointer can have its own.
  [[nodiscard]] bool has_natural_order() const { return has_natural_order_; }
  // Null unless it is a built-in integer.
  [[nodiscard]] NodeRef integer() const {
    return number_ && has_natural_order_ && number_->is_integer() ? number_->node : nullptr;
  }
  [[nodiscard]] const std::optional<std::string>& literal() const { return wanted_.literal; }
  // What is the same in each comparison. It may be null.
  [[nodiscard]] NodeRef invariant() const { return number_ ? number_->node : nullptr; }

 private:
  // Negative, 0 or positive, as the key comes before the text, is equal to it, or follows it.
  [[nodiscard]] NodeRef order_to(const Text& stored) const;

  Value wanted_;
  std::optional<Scalar> number_;
  bool has_natural_order_ = false;
};

}  // namespace weft::lang::library
