#include "outputs/spelling.h"

#include <arpa/inet.h>
#include <cxxabi.h>
#include <fmt/format.h>

#include <array>
#include <charconv>
#include <cmath>
#include <iterator>
#include <memory>

#include "outputs/escape.h"

namespace weft::outputs {
namespace {

using analysis::Int128;
using analysis::Uint128;

void append_chars(std::string& out, auto... arguments) {
  std::array<char, 64> digits;
  const char* end = std::to_chars(digits.begin(), digits.end(), arguments...).ptr;
  out.append(digits.data(), static_cast<size_t>(end - digits.data()));
}

// A file from a later version can hold numbers that have no name here.
template <size_t Count>
std::string_view pick(auto number, const std::array<std::string_view, Count>& names) {
  return static_cast<size_t>(number) < Count ? names[static_cast<size_t>(number)] : "unknown";
}

// Leaves `kept` levels of brackets. Those of an operator are none, and Rust's `<T as Trait>` is no list.
std::string fold_arguments(std::string_view name, size_t kept) {
  std::string folded;
  size_t depth = 0;
  for (size_t place = 0; place < name.size(); place++) {
    const std::string_view before = name.substr(0, place);
    const bool is_sign = before.ends_with("operator") || before.ends_with("operator<") ||
                         before.ends_with("operator>") || before.ends_with('-') || before.ends_with('=');
    if (name[place] == '>' && !is_sign && depth > 0) depth--;
    if (depth <= kept) folded += name[place];
    if (name[place] == '<' && !is_sign && place != 0 && depth++ == kept) folded += "...";
  }
  return depth == 0 ? folded : std::string(name);
}

}  // namespace

void append_integer(std::string& out, Int128 value) {
  append_integer(out, static_cast<Uint128>(value), true);
}

void append_integer(std::string& out, Uint128 bits, bool is_signed) {
  if (is_signed && static_cast<Int128>(bits) < 0) {
    out += '-';
    bits = -bits;
  }
  if (bits <= UINT64_MAX) return append_chars(out, static_cast<uint64_t>(bits));
  fmt::format_to(std::back_inserter(out), "{}", bits);
}

void append_hex(std::string& out, Uint128 value) {
  out += "0x";
  if (value <= UINT64_MAX) return append_chars(out, static_cast<uint64_t>(value), 16);
  fmt::format_to(std::back_inserter(out), "{:x}", value);
}

void append_floating(std::string& out, const analysis::Floating& value) {
  std::visit(
      [&](auto number) {
        const bool is_moderate = std::abs(number) >= 1e-4F && std::abs(number) < 1e15F;
        if (std::isnan(number)) {
          out += "nan";
        } else {
          append_chars(out, number, is_moderate ? std::chars_format::fixed : std::chars_format::general);
        }
      },
      value);
}

void append_duration(std::string& out, Int128 nanoseconds) {
  auto amount = static_cast<double>(nanoseconds);
  std::string_view unit = "ns";
  for (const std::string_view larger : {"us", "ms", "s"}) {
    if (std::abs(amount) < 999.95) break;
    amount /= 1000;
    unit = larger;
  }
  if (std::abs(amount) < 1000) {
    append_chars(out, amount, std::chars_format::general, 4);
  } else {
    append_chars(out, amount, std::chars_format::fixed, 0);
  }
  out += unit;
}

std::string duration_text(Int128 nanoseconds) {
  std::string text;
  append_duration(text, nanoseconds);
  return text;
}

std::string counted(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string hexadecimal_digits(ByteView bytes) { return fmt::format("{:02x}", fmt::join(bytes, "")); }

std::string ip_address_text(analysis::Uint128 bytes, size_t size) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  return inet_ntop(size == sizeof(in_addr) ? AF_INET : AF_INET6, &bytes, text.data(), text.size());
}

std::string demangled_type(std::string_view mangled) {
  const std::string name(mangled);
  const std::unique_ptr<char, decltype(&std::free)> plain(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), &std::free);
  return plain != nullptr ? plain.get() : name;
}

std::string function_text(std::string_view name) {
  constexpr size_t kWidest = 60;
  constexpr size_t kDeepestKept = 3;
  std::string text(name);
  for (size_t kept = kDeepestKept + 1; text.size() > kWidest && kept-- > 0;)
    text = fold_arguments(name, kept);
  return escape_for_terminal(text);
}

std::string_view name_of(trace::AggregateKind kind) {
  return pick<7>(kind, {"count", "sum", "min", "max", "hist", "avg", "quantiles"});
}

std::string_view name_of(trace::Method method) {
  return pick<8>(method,
                 {"jump", "short-jump", "redirect", "trap", "kprobe", "fentry", "tracepoint", "watchpoint"});
}

std::string_view name_of(trace::ValueStatus status) {
  return pick<17>(
      status, {"present", "truncated", "unreadable", "division by zero", "optimised out", "entry not seen",
               "tail call", "not in scope", "unsupported", "suspended", "out of range", "no such key",
               "gave up", "inconsistent", "not held", "overtaken", "bad key"});
}

}  // namespace weft::outputs
