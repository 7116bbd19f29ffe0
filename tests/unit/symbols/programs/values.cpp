// A library that the tests load and stop in. Each `call_` function passes known values.
#define CALLED extern "C" __attribute__((noinline, used))
#define KEEP(value) __asm__ volatile("" : : "g"(value) : "memory")

struct Mixed {
  float ratio;
  int count;
  double weight;
};

struct Large {
  long words[3];
};

struct Owner {
  long id;
  ~Owner() { KEEP(id); }
};

struct Base {
  long inherited = 21;
};

struct Account : Base {
  int small : 5 = -3;
  long balance = 22;
  __attribute__((noinline, used)) void deposit(long amount) { KEEP(balance += amount); }
};

long exported = 31;
static volatile long hidden = 32;
__thread long per_thread = 41;
static __thread volatile long second_per_thread = 42;

CALLED void scalars(char a, short b, double c, int d, long e, float f, long g, long h, long i, int j) {
  KEEP(a + b + c + d + e + f + g + h + i + j + exported + hidden);
}

CALLED Large aggregates(Mixed mixed, Large large, Owner owner, long last) {
  KEEP(mixed.ratio + mixed.count + mixed.weight + owner.id + last);
  return large;
}

CALLED long derived(long number, double real) {
  const long product = number * 3 + 1;
  const long smaller = number * 3 < 25 ? number * 3 : 25;
  const double half = real / 2;
  const Mixed parts = {1.5F, static_cast<int>(number), real};
  hidden = number;  // line: derived
  return real > 0 ? number : 0;
}

CALLED void touch_thread_locals() {
  per_thread++;
  second_per_thread = second_per_thread + 1;
}

CALLED void call_all() {
  scalars(1, -2, 3.5, -4, 5, 6.5F, 7, 8, 9, -10);
  KEEP(aggregates({1.5F, 11, 2.5}, {{12, 13, 14}}, {15}, 16).words[0]);
  KEEP(derived(7, 5.0));
  Account().deposit(23);
}
