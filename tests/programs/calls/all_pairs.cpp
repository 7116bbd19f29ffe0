// Each of 520 functions calls each of them once.
#include <array>
#include <utility>

#include "testing.h"

constexpr int kFunctions = 520;
using Function = void (*)(bool);
extern const std::array<Function, kFunctions> functions;

template <int Number>
PROBED void member(bool calls_all) {
  for (int index = 0; calls_all && index < kFunctions; index++) functions[index](false);
}

template <int... Numbers>
constexpr std::array<Function, kFunctions> list(std::integer_sequence<int, Numbers...>) {
  return {member<Numbers>...};
}

const std::array<Function, kFunctions> functions = list(std::make_integer_sequence<int, kFunctions>());

int main() {
  for (const Function function : functions) function(true);
}
