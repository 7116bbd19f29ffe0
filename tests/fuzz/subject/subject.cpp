// The library whose debug information the fuzzed probes and DWARF expressions refer to. It is never run.
enum Side { buy, sell = -2 };
enum class Flag : unsigned char { off, on };

struct Bits {
  unsigned low : 3;
  int middle : 17;
  unsigned long wide : 50;
};

union Either {
  double real;
  char text[8];
};

struct Base {
  virtual void act();
  short base_value;
};

struct Order : virtual Base {
  void act() override;
  long id;
  const char* name;
  char symbol[6];
  Side side;
  Bits bits;
  Either either;
  Order* next;
  int grid[3][4];
  struct {
    bool hidden;
  };
};

struct Pair {
  int first;
  float second;
  const char* label;
};

namespace ns {
using Size = unsigned long;
struct Opaque;
Size total;
Opaque* opaque;
}  // namespace ns

namespace std {
inline namespace __cxx11 {
template <typename Char>
struct basic_string {
  Char* pointer;
  ns::Size length;
  Char room[16];
};
}  // namespace __cxx11
}  // namespace std

Order book;
Pair pairs[200];
Flag flag;
std::basic_string<char> title;
long double precise;
__int128 huge;
unsigned char byte;
void (*callback)(int);
thread_local int counter;

void Base::act() {}
void Order::act() { id += base_value; }

extern "C" {

static inline long helper(long x, const Order& order) {
  callback(static_cast<int>(x));
  return x * order.id;
}

Pair fill(Order* o, int n, double price, const char* s, Pair pair, float ratio) {
  long sum = counter++;
  volatile char buffer[40] = {};
  for (int i = 0; i < n; i++) sum += helper(i, *o) + s[i] + buffer[i];
  return {static_cast<int>(sum), static_cast<float>(price) * ratio, pair.label};
}
}
