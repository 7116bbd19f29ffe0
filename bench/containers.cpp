// Like hot.c, for a function that is given containers. With `find`, that looks its key up itself.
// Usage: containers call|find CALLS 1 RESULT_FILE
#include <chrono>
#include <fstream>
#include <map>
#include <memory>
#include <string>
#include <vector>

struct Order {
  long qty = 3;
};

struct Shop {
  std::vector<int> sizes = {1, 2, 3, 4, 5, 6, 7, 8};
  std::unique_ptr<Order> order = std::make_unique<Order>();
  std::map<int, int> prices;
};

constexpr unsigned kKeys = 1000;
volatile long total;

[[gnu::noinline, gnu::aligned(64)]] void serve(const Shop& shop, int key) { total = key + shop.order->qty; }

[[gnu::noinline]] void find_price(const Shop& shop, int key) {
  total = shop.prices.find(key)->second + shop.order->qty;
}

// How well the processor predicts the way down the tree decides the cost of a look-up.
static int next_key() {
  static uint64_t state = 0;
#ifdef IN_ORDER
  return static_cast<int>(state++ % kKeys);
#else
  state = state * 6364136223846793005U + 1;
  return static_cast<int>((state >> 40) % kKeys);
#endif
}

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  const long calls = std::stol(argv[2]);
  void (*volatile const work)(const Shop&, int) = argv[1] == std::string("find") ? find_price : serve;
  Shop shop;
  for (int key = 0; key < int{kKeys}; key++) shop.prices[key] = key;
  const auto start = std::chrono::steady_clock::now();
  for (long call = 0; call < calls; call++) work(shop, next_key());
  const std::chrono::duration<double, std::nano> elapsed = std::chrono::steady_clock::now() - start;
  // The one call for which the false conditions are true.
  shop.sizes.clear();
  shop.order->qty = shop.prices[0] = -1;
  work(shop, 0);
  std::ofstream(argv[4]) << elapsed.count() / static_cast<double>(calls) << '\n';
}
