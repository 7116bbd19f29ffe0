#include "commands/quantities.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <span>

namespace weft::cli {
namespace {

struct Unit {
  std::string_view name;
  double factor;
};

constexpr Unit kTimeUnits[] = {{"ns", 1}, {"us", 1e3}, {"µs", 1e3},   {"ms", 1e6},   {"s", 1e9},
                               {"", 1e9}, {"m", 60e9}, {"min", 60e9}, {"h", 3600e9}, {"d", 86400e9}};
constexpr Unit kSizeUnits[] = {{"", 1},          {"b", 1},        {"k", 1 << 10},  {"kb", 1 << 10},
                               {"kib", 1 << 10}, {"m", 1 << 20},  {"mb", 1 << 20}, {"mib", 1 << 20},
                               {"g", 1 << 30},   {"gb", 1 << 30}, {"gib", 1 << 30}};

std::optional<uint64_t> parse_quantity(std::string_view text, std::span<const Unit> units) {
  std::string plain;
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    if (std::isspace(code) == 0) plain += static_cast<char>(std::tolower(code));
  }
  double number = 0;
  const auto [rest, failure] = std::from_chars(plain.c_str(), plain.c_str() + plain.size(), number);
  const auto unit = std::ranges::find(units, std::string_view(rest), &Unit::name);
  if (failure != std::errc() || unit == units.end()) return std::nullopt;
  const double value = number * unit->factor;
  return value >= 1 && value < 9e18 ? std::optional(static_cast<uint64_t>(value)) : std::nullopt;
}

}  // namespace

Result<uint64_t> parse_duration(std::string_view flag, std::string_view text) {
  if (const std::optional<uint64_t> value = parse_quantity(text, kTimeUnits)) return *value;
  return error("usage.bad_duration", {{"flag", flag}, {"value", text}});
}

Result<uint64_t> parse_size(std::string_view flag, std::string_view text) {
  if (const std::optional<uint64_t> value = parse_quantity(text, kSizeUnits)) return *value;
  return error("usage.bad_size", {{"flag", flag}, {"value", text}});
}

}  // namespace weft::cli
