// Passes one value of each kind that C has.
#include <limits.h>
#include <math.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "testing.h"

enum colour { red, green = 5, blue = -2 };

struct flags {
  unsigned low : 3;
  int negative : 5;
  unsigned long wide : 40;
  bool last : 1;
};

typedef struct node {
  int key;
  struct node* next;
} node_t;

struct record {
  short id;
  char name[8];
  const char* note;
  int grid[2][3];
  struct {
    float x, y;
  } position;
  union {
    uint32_t word;
    uint8_t bytes[4];
  };
  enum colour colour;
  struct flags flags;
  node_t* list;
};

int global_number = 42;
static const long file_table[] = {10, 20, 30};
__thread long per_thread = 7;
long shadowed = 1;

PROBED void integers(int8_t tiny, uint8_t byte, short small, unsigned medium, long large, unsigned long huge,
                     int on_stack, bool truth) {
  KEEP(tiny + byte + small + medium + large + huge + on_stack + truth);
}

PROBED void reals(float narrow, double wide, int between, double special) {
  __asm__ volatile("" : : "x"(narrow), "x"(wide), "r"(between), "x"(special));
}

PROBED void takes_record(const struct record* record, void* untyped) { KEEP(record); }

PROBED void takes_text(const char* text, int length) { KEEP(text); }

PROBED void in_thread(long number) { KEEP(per_thread); }

PROBED long scopes(long parameter) {
  static int calls;
  volatile long shadowed = 2;
  volatile int pair[2] = {3, 4};
  calls++;
  {
    volatile long shadowed = 5;
    KEEP(shadowed);  // line: inner block
  }
  KEEP(parameter);  // line: outer block
  return shadowed + pair[0] + calls + file_table[parameter];
}

static void* thread_main(void* number) {
  per_thread += (long)number;
  in_thread((long)number);
  return NULL;
}

int main(void) {
  node_t last = {3, NULL}, middle = {2, &last}, first = {1, &middle};
  struct record record = {-7,
                          "exactly8",
                          "a note",
                          {{1, 2, 3}, {4, 5, 6}},
                          {1.5F, -2.25F},
                          {0x04030201},
                          blue,
                          {5, -3, 1UL << 39, true},
                          &first};
  integers(-128, 255, -300, UINT_MAX, LONG_MIN, ULONG_MAX, -7, true);
  reals(0.5F, 0.1, 3, NAN);
  reals(-2.0F, 1e300, 4, INFINITY);
  reals(0.0F, 3.0, 5, -INFINITY);
  takes_record(&record, &middle);
  const char* texts[] = {
      "apple", "apples", "", "gr\xc3\xbc\xc3\x9f", "bad \xff byte", "\033[2J\"quoted\"\n\\", NULL};
  for (int index = 0; index < 7; index++) takes_text(texts[index], index);
  for (long number = 1; number <= 2; number++) {
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, thread_main, (void*)number) == 0);
    pthread_join(thread, NULL);
  }
  in_thread(0);
  printf("%ld\n", scopes(1));
  return 0;
}
