#pragma once

#include <string>
#include <string_view>

namespace weft::outputs {

// A terminal's escapes. All are empty where there is no colour.
struct Palette {
  std::string_view faint;
  std::string_view strong;
  std::string_view name;
  std::string_view failure;
  std::string_view reset;

  [[nodiscard]] std::string painted(std::string_view colour, std::string_view text) const {
    return std::string(colour).append(text).append(reset);
  }
};

constexpr Palette kColours{"\033[2m", "\033[1m", "\033[36m", "\033[31m", "\033[0m"};

}  // namespace weft::outputs
