// C++ names and types.
#include <stdexcept>
#include <string>

#define CALLED __attribute__((noinline, used))

namespace shop {

enum class Side : signed char { buy = -1, sell = 1 };

struct Counted {
  long count = 0;
};

struct Flags {
  unsigned low : 3;
  int middle : 11;
  unsigned long high : 40;
  union {
    int whole;
    short halves[2];
  };
};

struct Book : Counted {
  static int books;
  Flags flags{};
  int grid[2][3]{};
  std::string title;
  int (*compare)(const char*, long) = nullptr;

  CALLED void add(int amount) { count += amount; }
  CALLED void add(const std::string& text) { title += text; }
  CALLED std::string name() const { return title; }
  CALLED bool operator<(const Book& other) const { return count < other.count; }
};

struct Shared : virtual Counted {
  virtual ~Shared() { Book::books++; }
};

int Book::books = 4;
Side side = Side::buy;
Shared shared;

template <typename T>
CALLED T larger(T left, T right) {
  if (left == right) throw std::range_error("equal");
  return left > right ? left : right;
}

}  // namespace shop

int main(int argc, char** argv) {
  shop::Book book;
  try {
    book.add(shop::larger(argc, 2) + static_cast<int>(shop::larger(1.5, 1.0 * argc)));
    book.add(argv[0]);
  } catch (const std::range_error&) {
    return 1;
  }
  return book < book ? 0 : static_cast<int>(book.name().size());
}
