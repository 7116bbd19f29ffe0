// Makes probes at random that use maps, string variables, spans, averages and quantiles.
#pragma once

#include "lang/random_expressions.h"

namespace weft::testing {

class RandomState {
 public:
  // `text` is a `char *` at the site. A probe for the kernel has no floats and no fold().
  RandomState(RandomExpressions& random, std::string text, bool is_for_kernel)
      : random_(random), text_(std::move(text)), is_for_kernel_(is_for_kernel) {}

  // It first says what each map holds, on a path that is never taken.
  std::string probe() {
    std::string actions =
        "set $n[1 / (k & 0)] = k; set $w[\"\", 1 / (k & 0)] = k; set $t[1 / (k & 0)] = \"\"";
    actions += "; set $s = str(" + text_ + " + 1 / (k & 0))";
    for (size_t count = 1 + random_.below(is_for_kernel_ ? 3 : 6); count > 0; count--)
      actions += "; " + action();
    // The event of an `end` has its duration, which no two clocks agree on.
    const std::string shown = actions.find("end job") == std::string::npos ? "; collect " : "; count by ";
    return (is_for_kernel_ ? "kernel:f { " : "f { ") + actions + shown + number_entry() + ", has(" +
           text_entry() + "), " + text_entry() + ", $s }";
  }

 private:
  std::string small() { return "(" + random_.integer(1) + ") & 3"; }

  std::string string() {
    switch (random_.below(7)) {
      case 0:
        return random_.below(2) == 0 ? "\"ab\"" : "\"\"";
      case 1:
        return "str(" + text_ + ")";
      case 2:
        return "$t[" + small() + "]";
      case 3:
        return is_for_kernel_ ? "$s" : "fold(" + text_ + ")";
      case 4:
        return "$s";
      default:
        return "str(" + text_ + ", " + small() + ")";
    }
  }

  std::string text_entry() { return "$t[" + small() + "]"; }
  std::string number_entry() {
    return random_.below(2) == 0 ? "$n[" + small() + "]" : "$w[" + string() + ", " + small() + "]";
  }

  std::string action() {
    const std::string entry = number_entry();
    const std::string value = random_.integer(2);
    switch (random_.below(11)) {
      case 0:
        return "set " + entry + " += " + value;
      case 1:
        return "delete " + (random_.below(2) == 0 ? entry : text_entry());
      case 2:
        return "set " + text_entry() + " = " + string();
      case 3:
        return "set $s = " + string();
      case 4:
        return "set $n[b & 1] = has($n[b & 1]) ? $n[b & 1] * 3 : " + value;
      case 5:
        return "begin job by " + small();
      case 6:
        return "end job by " + small() + "; count by 0 * $duration";
      case 7:
        return "quantiles " + value + (random_.below(2) == 0 ? " by b & 1" : "");
      case 8:
        return "avg " + value + (random_.below(2) == 0 ? " by has(" + entry + ")" : "");
      default:
        return "set " + entry + " = " + value;
    }
  }

  RandomExpressions& random_;
  std::string text_;
  bool is_for_kernel_;
};

}  // namespace weft::testing
