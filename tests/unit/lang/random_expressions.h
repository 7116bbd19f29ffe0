// Seeded random C expressions over a fixed set of variables, and those variables as a scope.
#pragma once

#include <cstddef>
#include <cstring>
#include <random>
#include <string>

#include "lang/fake_scope.h"

namespace weft::testing {

// The text of the declaration is also given to a C compiler.
#define WEFT_SAMPLE_MEMBERS \
  long l;                   \
  unsigned long ul;         \
  double d;                 \
  int i;                    \
  unsigned u;               \
  float f;                  \
  short s;                  \
  unsigned short us;        \
  signed char c;            \
  unsigned char uc;         \
  short pad;                \
  int array[4];             \
  int small : 3;            \
  unsigned flags : 11;      \
  int wide : 18;            \
  unsigned whole : 32;

struct Sample {
  WEFT_SAMPLE_MEMBERS
};

inline TypeRef sample_type() {
  using trace::integer_type;
  constexpr uint64_t kBitFields = 8 * (offsetof(Sample, array) + sizeof(Sample::array));
  return struct_type("struct sample", sizeof(Sample),
                     {{"l", integer_type(8, true), 8 * offsetof(Sample, l)},
                      {"ul", integer_type(8, false), 8 * offsetof(Sample, ul)},
                      {"d", trace::floating_type(8), 8 * offsetof(Sample, d)},
                      {"i", integer_type(4, true), 8 * offsetof(Sample, i)},
                      {"u", integer_type(4, false), 8 * offsetof(Sample, u)},
                      {"f", trace::floating_type(4), 8 * offsetof(Sample, f)},
                      {"s", integer_type(2, true), 8 * offsetof(Sample, s)},
                      {"us", integer_type(2, false), 8 * offsetof(Sample, us)},
                      {"c", integer_type(1, true), 8 * offsetof(Sample, c)},
                      {"uc", integer_type(1, false), 8 * offsetof(Sample, uc)},
                      {"array", trace::array_of(integer_type(4, true), 4), 8 * offsetof(Sample, array)},
                      {"small", integer_type(4, true), kBitFields, 3},
                      {"flags", integer_type(4, false), kBitFields + 3, 11},
                      {"wide", integer_type(4, true), kBitFields + 14, 18},
                      {"whole", integer_type(4, false), kBitFields + 32, 32}});
}

// `p` and `q` point to samples. The bits of a register above its variable hold anything.
inline FakeScope sample_scope() {
  FakeScope scope;
  scope.parameter_list = {in_register("p", trace::pointer_to(sample_type()), Register::rdi),
                          in_register("q", trace::pointer_to(sample_type()), Register::rsi),
                          in_register("n", trace::integer_type(4, true), Register::rdx),
                          in_register("m", trace::integer_type(4, false), Register::rcx),
                          in_register("k", trace::integer_type(8, true), Register::rax),
                          in_register("h", trace::integer_type(2, true), Register::r8),
                          in_register("b", trace::integer_type(1, false), Register::rbx),
                          computed("x", trace::floating_type(8), term(Term::Kind::vector_low, 0)),
                          computed("y", trace::floating_type(4), term(Term::Kind::vector_low, 1))};
  return scope;
}

class RandomExpressions {
 public:
  // With `only_defined`, nothing divides by zero, shifts too far, or converts a float that does not fit.
  RandomExpressions(uint64_t seed, bool only_defined, bool with_floats = true)
      : random_(seed), only_defined_(only_defined), with_floats_(with_floats) {}

  size_t below(size_t limit) { return random_() % limit; }

  // Mostly near the edges of the integer types.
  uint64_t bits() {
    constexpr unsigned kEdges[] = {0, 1, 7, 8, 15, 16, 31, 32, 63};
    if (below(3) == 0) return random_();
    const uint64_t near_edge = (uint64_t{1} << kEdges[below(std::size(kEdges))]) + below(3) - 1;
    return below(2) == 0 ? near_edge : -near_edge;
  }

  double real() { return static_cast<double>(static_cast<int64_t>(bits())) / (below(2) == 0 ? 1 : 7.25); }

  Sample sample() {
    uint64_t words[sizeof(Sample) / 8];
    for (uint64_t& word : words) word = bits();
    Sample made{};
    std::memcpy(&made, words, sizeof made);
    made.d = real();
    made.f = static_cast<float>(real());
    return made;
  }

  std::string any(int depth) { return below(4) == 0 ? floating(depth) : integer(depth); }

  // Operators are often left without parentheses, so that precedence decides.
  std::string integer(int depth) {
    if (depth == 0) return integer_leaf();
    const auto operand = [&] { return integer(depth - 1); };
    const auto enclosed = [&] { return "(" + integer(depth - 1) + ")"; };
    switch (below(12)) {
      case 0:
        return join({pick({"-", "~", "!", "+"}), enclosed()});
      case 1:
        return join({"(", integer_type(), ")", enclosed()});
      case 2:
        return join({"(", enclosed(), pick({"/", "%"}), divisor(enclosed()), ")"});
      case 3:
        return join(
            {"(", enclosed(), pick({"<<", ">>"}), "(", enclosed(), only_defined_ ? "& 31" : "", "))"});
      case 4:
        return join({"(", any(depth - 1), "?", operand(), ":", operand(), ")"});
      case 5:
        return join({"(", floating(depth - 1), pick({"<", "<=", ">", ">=", "==", "!=", "&&", "||"}), "(",
                     any(depth - 1), "))"});
      case 6:
        return truncated(floating(depth - 1));
      case 7:
        return join({pointer(), "->array[", enclosed(), only_defined_ || below(2) == 0 ? "& 3]" : "% 2]"});
      case 8:
        return join({operand(), pick({"<", "<=", ">", ">=", "==", "!=", "&&", "||"}), operand()});
      case 9:
        return join({operand(), pick({"+", "-", "*", "&", "|", "^"}), operand()});
      default:
        return join({enclosed(), pick({"+", "-", "*", "&", "|", "^"}), enclosed()});
    }
  }

  std::string floating(int depth) {
    if (!with_floats_) return "(" + integer(depth) + ")";
    if (depth == 0)
      return below(3) == 0 ? join({pointer(), pick({"->d", "->f"})})
                           : pick({"x", "y", "0.1", "2.5f", "1e18", "0x1.8p3", ".5"});
    switch (below(5)) {
      case 0:
        return join({pick({"(float)", "(double)"}), "(", any(depth - 1), ")"});
      case 1:
        return join({"(", integer(depth - 1), "?", floating(depth - 1), ":", any(depth - 1), ")"});
      case 2:
        return join({"-", floating(depth - 1)});
      default:
        return join({"(", floating(depth - 1), pick({"+", "-", "*", "/"}), "(", any(depth - 1), "))"});
    }
  }

 private:
  // Braces fix the order in which the parts are drawn.
  static std::string join(std::initializer_list<std::string> parts) {
    std::string text;
    for (const std::string& part : parts) text += (text.empty() ? "" : " ") + part;
    return text;
  }

  std::string pick(std::initializer_list<const char*> choices) {
    return choices.begin()[below(choices.size())];
  }
  std::string pointer() { return below(6) == 0 ? "q" : "p"; }

  std::string integer_type() {
    return pick({"char", "unsigned char", "short", "uint16_t", "int", "unsigned", "long", "size_t", "_Bool"});
  }

  std::string integer_leaf() {
    switch (below(3)) {
      case 0:
        return pick({"n", "m", "k", "h", "b"});
      case 1:
        return join({pointer(), "->",
                     pick({"l", "ul", "i", "u", "s", "us", "c", "uc", "small", "flags", "wide", "whole"})});
      default:
        return pick({"0", "1", "2", "7", "255", "017", "'a'", "'\\377'", "3u", "5L", "2147483647",
                     "2147483648", "0x80000000", "0xffffffffffffffff", "4294967295U", "9223372036854775807",
                     "sizeof *p"});
    }
  }

  std::string divisor(const std::string& anything) {
    if (below(2) == 0)
      return pick({"1", "2", "3", "7", "-5", "16", "-8", "10u", "8u", "1000000007L", "0x100000001"});
    if (!only_defined_) return below(8) == 0 ? pick({"0", "-1", "-1L"}) : anything;
    return below(2) == 0 ? "(" + anything + " & 0xfff | 1)" : "(-2 - (" + anything + " & 127))";
  }

  std::string truncated(const std::string& number) {
    if (!only_defined_) return join({"(", integer_type(), ")", number});
    if (below(2) == 0) return join({"(", number, "> -2e9 &&", number, "< 2e9 ? (int)", number, ": 0)"});
    return join({"(", number, ">= 0 &&", number, "< 1.8e19 ? (unsigned long)", number, ": 0)"});
  }

  std::mt19937_64 random_;
  bool only_defined_;
  bool with_floats_;
};

}  // namespace weft::testing
