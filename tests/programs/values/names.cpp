// Names that mean one thing in the source, and another to a careless search. Each has a global namesake.
#include <cstdio>

#include "testing.h"

int fee = 1000;
int limit = 1001;
int calls = 1002;
int unused = 1003;
int rate = 1004;
int red = 1005;

PROBED int use(int value) { return value; }

struct First {
  int id = 1;
};
struct Second {
  int id = 2;
};
struct Both : First, Second {
  PROBED int sum() { return First::id + Second::id; }
};

struct Root {
  int id = 3;
  int root = 4;
};
struct Left : virtual Root {
  int id = 5;
};
struct Right : virtual Root {};
struct Diamond : Right, Left {};

struct OneWay : First {};
struct OtherWay : First {};
struct Twice : OneWay, OtherWay {};

PROBED int inherit(Both* both, Diamond* diamond, Twice* twice) {
  return both->sum() + diamond->id + twice->OneWay::id;
}

namespace shop {

int rate = 6;

struct Rules {
  static int limit;
};
int Rules::limit = 7;

struct Till : Rules {
  int fee = 9;

  PROBED int ring(int amount) {
    static int calls = 11;
    const int unused = use(amount);
    const auto by_pointer = [this, amount](int n) {
      return use(n + fee + amount + limit + calls++ + rate);  // line: by pointer
    };
    fee++;
    const auto by_copy = [*this](int n) {
      return use(n + fee);  // line: by copy
    };
    fee--;
    return by_pointer(1) + by_copy(2) + unused;
  }
};

}  // namespace shop

PROBED int declare() {
  using shop::rate;
  enum class Colour { red };
  const Colour colour = Colour::red;
  return use(rate + red + static_cast<int>(colour));  // line: declared
}

PROBED int shadow(int width) {
  int total = 0;
  {
    total += use(width);  // line: before the declarations
    const int width = use(2);
    const int fee = use(3);
    total += width + fee;  // line: after the declarations
  }
  return total;
}

int main() {
  Both both;
  Diamond diamond;
  Twice twice;
  twice.OtherWay::id = 8;
  const int total = inherit(&both, &diamond, &twice) + shop::Till().ring(20) + declare() + shadow(1);
  std::printf("%d %d\n", total, fee + limit + calls + unused + rate);
}
