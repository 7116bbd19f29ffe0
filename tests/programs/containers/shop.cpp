// Passes containers to functions that do nothing. `shop race N` calls look() N times, while another thread
// rewrites what it is given.
#include <arpa/inet.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <numeric>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <unordered_map>
#include <variant>
#include <vector>

#define KEPT __attribute__((noinline))

namespace shop {

template <typename... Values>
void use(const Values&... values) {
  ([](const void* address) { asm volatile("" : : "r"(address) : "memory"); }(&values), ...);
}

struct Line {
  char kind;
  long qty;
  std::string name;
};

struct Cart {
  std::vector<Line> lines;
  std::map<std::string, int> prices;
  std::unordered_map<std::string, std::vector<int>> shelves;
  std::unique_ptr<Line> best;
  std::shared_ptr<Line> shared;
  std::weak_ptr<Line> watched, expired;
  std::optional<Line> gift;
  std::variant<int, std::string> code;
  std::chrono::milliseconds wait{};
  std::atomic<int> visits{};
  std::string_view town;
  std::string wanted;
  const char* note = nullptr;
};

struct Folder {
  int id;
  std::vector<Folder> inside;
};

struct Shape {
  virtual ~Shape() = default;
};
struct Square : Shape {};
template <int Sides>
struct Polygon : Shape {};

struct Stock {
  std::vector<long> numbers;
  std::list<long> queue;
  std::deque<long> backlog;
  std::map<long, std::string> names;
  std::unordered_map<long, long> counts;
};

KEPT void pay(const Cart& cart, int turn) { use(cart, turn); }
KEPT void walk(const Folder& folder) { use(folder); }
KEPT void draw(const Shape* shape) { use(*shape); }
KEPT void look(const Stock& stock) { use(stock); }
KEPT void broken(const Stock& stock) { use(stock); }
KEPT void grow(std::vector<int>& numbers) { numbers.resize(numbers.size() + 100); }
KEPT void send(const unsigned char* packet, const char* text, const Line* lines, in_addr near,
               const in6_addr& far) {
  use(*packet, *text, *lines, near, far);
}
KEPT void price(int amount) { use(amount); }
KEPT void price(double amount) { use(amount, amount); }
KEPT void price(const Shape* shape, const std::string& name) { use(*shape, name); }

template <typename T>
KEPT T twice(const T& value) {
  use(value);
  return value;
}

struct Till {
  [[nodiscard]] KEPT int total() const { return use(*this), 1; }
  KEPT int total() { return use(*this, *this), 2; }
};

Stock stock_of(long size) {
  Stock stock;
  for (long number = 0; number < size; number++) {
    stock.numbers.push_back(number);
    stock.queue.push_back(number);
    stock.backlog.push_back(number);
    stock.names[number] = std::to_string(number);
    stock.counts[number] = number;
  }
  return stock;
}

// Each word in turn points to the object itself, to a node, and to nowhere. Then the nodes' own links do.
void break_in_every_way() {
  Stock stock = stock_of(5);
  const auto spoil = [&](void* object, size_t size) {
    for (char* word = static_cast<char*>(object); word < static_cast<char*>(object) + size;
         word += sizeof(void*)) {
      char saved[sizeof(void*)];
      std::memcpy(saved, word, sizeof saved);
      for (const auto wild :
           {reinterpret_cast<uintptr_t>(object), uintptr_t{0x10000}, UINTPTR_MAX, uintptr_t{0}}) {
        std::memcpy(word, &wild, sizeof wild);
        broken(stock);
      }
      std::memcpy(word, saved, sizeof saved);
    }
  };
  spoil(&stock, sizeof stock);
  for (long& number : stock.queue) spoil(&number - 2, 2 * sizeof(void*));
  for (auto& entry : stock.names) spoil(reinterpret_cast<long*>(&entry) - 4, 4 * sizeof(void*));
  for (auto& entry : stock.counts) spoil(reinterpret_cast<long*>(&entry) - 1, sizeof(void*));
}

int race(long looks) {
  Stock stock;
  std::atomic<bool> is_done = false;
  long sum = 0;
  long expected = 0;
  std::thread writer([&] {
    for (long round = 0; !is_done; round++) {
      stock = stock_of(round % 9);
      stock.names.erase(round % 5);
      sum += std::accumulate(stock.queue.begin(), stock.queue.end(), 0L);
      expected += round % 9 * (round % 9 - 1) / 2;
    }
  });
  for (long turn = 0; turn < looks; turn++) look(stock);
  is_done = true;
  writer.join();
  std::puts(sum == expected ? "sound" : "harmed");
  return 0;
}

void visit() {
  Cart cart;
  cart.lines = {{'a', 2, "tea"}, {'b', 5, "rye"}};
  cart.prices = {{"tea", 3}, {"rye", 4}, {"a name of more than sixteen bytes", 5}};
  cart.shelves = {{"top", {7, 8}}, {"low", {}}};
  cart.best = std::make_unique<Line>(cart.lines[1]);
  cart.watched = cart.shared = std::make_shared<Line>(cart.lines[0]);
  cart.expired = std::make_shared<Line>();
  cart.town = std::string_view("Bergen, Norway").substr(0, 6);
  cart.wanted = "rye";
  for (int turn = 0; turn < 3; turn++) {
    pay(cart, turn);
    cart.gift = cart.lines[0];
    cart.code = "ten";
    cart.wait += std::chrono::milliseconds(250);
    cart.visits++;
    cart.note = "paid";
  }
}

}  // namespace shop

int main(int argc, char** argv) {
  using namespace shop;
  if (argc == 3) return race(std::stol(argv[2]));
  visit();
  walk({1, {{2, {{3, {{4, {{5, {}}}}}}}}}});
  const Square square;
  const Polygon<5> polygon;
  draw(&square), draw(&polygon), draw(&square);
  look(stock_of(20000));
  break_in_every_way();
  std::vector<int> numbers = {1};
  grow(numbers);
  const Line lines[] = {{'a', 1, "x"}, {'b', 2, "y"}};
  const unsigned char packet[] = {0xca, 0, 0xfe, 1};
  send(packet, std::string(5000, 'x').c_str(), lines, {htonl(0x0a000001)}, in6addr_loopback);
  price(argc), price(argc * 1.5), price(argc * 2.5), price(&square, "a");
  twice(argc), twice(std::map<std::string, std::vector<std::string>>());
  Till till;
  return till.total() + static_cast<const Till&>(till).total() - 3;
}
