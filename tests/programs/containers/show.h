// Prints a value as JSON, through the library's own interface.
#include <array>
#include <atomic>
#include <chrono>
#include <deque>
#include <filesystem>
#include <iostream>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <variant>
#include <vector>

template <typename T>
void show(const T& value) {
  const char* separator = "";
  const auto show_next = [&](const auto& part) {
    std::cout << separator;
    separator = ",";
    show(part);
  };
  if constexpr (requires { value.show_members(); }) {
    value.show_members();
  } else if constexpr (requires { value.native(); }) {
    show(value.native());
  } else if constexpr (requires { value.substr(0); }) {
    std::cout << '"' << value << '"';
  } else if constexpr (requires { value.begin(); }) {
    std::cout << '[';
    for (const typename T::value_type& element : value) show_next(element);
    std::cout << ']';
  } else if constexpr (requires { value.has_value(); }) {
    value ? show(*value) : void(std::cout << "null");
  } else if constexpr (requires { value.index(); }) {
    std::visit(show_next, value);
  } else if constexpr (requires { std::get<0>(value); }) {
    std::cout << '[';
    std::apply([&](const auto&... parts) { (show_next(parts), ...); }, value);
    std::cout << ']';
  } else if constexpr (requires { value.load(); }) {
    show(value.load());
  } else if constexpr (requires { value.get(); }) {
    std::cout << "\"0x" << std::hex << reinterpret_cast<uintptr_t>(value.get()) << std::dec << '"';
  } else if constexpr (requires { value.time_since_epoch(); }) {
    show(value.time_since_epoch());
  } else if constexpr (requires { value.count(); }) {
    std::cout << std::chrono::nanoseconds(value).count();
  } else if constexpr (std::is_same_v<T, bool>) {
    std::cout << (value ? "true" : "false");
  } else {
    std::cout << +value;
  }
}

// A deque whose elements do not begin at the start of a block.
template <typename T>
std::deque<T> shifted(std::deque<T> all) {
  std::deque<T> result;
  for (; !all.empty(); all.pop_back()) result.push_front(all.back());
  return result;
}
