// Functions to which a compiler gives other entries than the source's calls.
#include <coroutine>
#include <cstdio>

#define KEPT __attribute__((noinline))

volatile long sink;

struct Numbers {
  struct promise_type {
    long value = 0;
    Numbers get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_always initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    std::suspend_always yield_value(long next) {
      value = next;
      return {};
    }
    void return_void() {}
    void unhandled_exception() {}
  };
  std::coroutine_handle<promise_type> handle;
};

KEPT Numbers squares(long limit) {
  for (long number = 1; number <= limit; number++) co_yield number* number;
}

struct Left {
  virtual ~Left() = default;
  long width = 1;
};

struct Right {
  virtual ~Right() = default;
  virtual long area() = 0;
};

struct Shape : Left, Right {
  ~Shape() override;
  long area() override;
};

Shape::~Shape() { sink = sink + width; }
long Shape::area() { return width; }

struct Tree {
  virtual ~Tree() { sink = sink + 1; }
};

struct Shared {
  long count = 0;
};

struct Layer : virtual Shared {
  KEPT Layer();
};

Layer::Layer() { sink = sink + count; }

KEPT long route(long number) {
  if (number % 10 == 9) return -sink;
  for (long turn = 0; turn < (number & 3); turn++) sink = turn;
  return sink + 100;
}

KEPT int gcd(int first, int second) { return second != 0 ? gcd(second, first % second) : first; }

int main(int argc, char**) {
  for (int turn = 0; turn < 2; turn++) {
    const Numbers numbers = squares(3L * argc);
    for (numbers.handle.resume(); !numbers.handle.done(); numbers.handle.resume())
      sink = numbers.handle.promise().value;
    numbers.handle.destroy();
  }
  for (int turn = 0; turn < 5; turn++) {
    Right* volatile right = new Shape;
    sink = right->area();
    delete right;
    const Layer layer;
    Tree* volatile tree = new Tree;
    delete tree;
    delete new Tree;
    const Tree local;
  }
  for (long number = 0; number < 1000; number++) route(number * argc);
  std::printf("%d\n", gcd(13 * argc, 8 * argc));
}
