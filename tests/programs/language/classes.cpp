#include <string>

#include "testing.h"

namespace market {

enum class Side : char { buy = 1, sell = 2 };

struct Named {
  std::string name;
};

struct Counted {
  long count = 0;
};

class Book : public Named, public Counted {
 public:
  PROBED explicit Book(const char* title) { name = title; }
  PROBED ~Book() { KEEP(count); }
  Book(const Book&) = delete;
  Book& operator=(const Book&) = delete;

  PROBED void add(int quantity) { count += quantity; }
  PROBED void add(double quantity) { count += static_cast<long>(quantity); }
  PROBED void place(const std::string& owner, Side side, const long& price) { depth_ += price; }
  PROBED long operator*(long factor) const { return count * factor; }
  [[nodiscard]] PROBED std::string title() const { return name; }

  static int opened;

 private:
  long depth_ = 9;
};

int Book::opened = 3;
long limit = 77;

template <typename Number>
PROBED Number twice(Number number) {
  return number + number;
}

template <typename Item>
struct Box {
  PROBED void put(Item value) { item = value; }
  Item item{};
};

struct Root {
  virtual ~Root() = default;
  long root = 11;
};
struct Left : virtual Root {
  PROBED virtual long visit() { return root + left; }
  long left = 12;
};
struct Right : virtual Root {
  long right = 13;
};
struct Diamond : Right, Left {};

}  // namespace market

namespace other {
PROBED void add(int quantity) { KEEP(quantity); }
}  // namespace other

namespace {
PROBED void hidden(int number) { KEEP(number); }
}  // namespace

int main() {
  market::Book book("short");
  book.add(1);
  book.add(2);
  book.add(4.5);
  other::add(100);
  hidden(5);
  book.place("ann", market::Side::buy, 10);
  book.place("a name too long for the small buffer", market::Side::sell, 20);
  book.place(std::string("ann\0ex", 6), market::Side::sell, 30);
  market::Box<int>().put(1);
  market::Box<long>().put(2);
  market::Diamond diamond;
  long total = book * 10;
  total += market::twice(4);
  total += market::twice(5L);
  printf("%ld %ld %s\n", total, diamond.visit(), book.title().c_str());
}
