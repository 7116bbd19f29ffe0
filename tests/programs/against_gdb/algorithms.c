// Ordinary small algorithms, for the optimiser to scatter their variables. Every pointer is to static data,
// so that its last digits are the same in every run.
#include <stdint.h>
#include <stdio.h>

#include "testing.h"

enum trend { falling = -1, flat, rising };

struct point {
  double x;
  double y;
};

struct span {
  int first;
  short length;
  unsigned flags : 5;
};

struct node {
  long key;
  struct node* left;
  struct node* right;
};

static int numbers[8];
static struct node nodes[8];
static struct point corners[4] = {{0.5, 0}, {4, 0.25}, {3.5, 3}, {-1, 2.5}};
static volatile long sink;

static inline uint32_t next_random(uint32_t state) {
  uint32_t mixed = state ^ (state << 13);
  uint32_t folded = mixed ^ (mixed >> 17);
  return folded ^ (folded << 5);
}

static inline int clamp(int value, int low, int high) {
  int raised = value < low ? low : value;
  return raised > high ? high : raised;
}

PROBED void report(long value) {
  sink = value;
  printf("%ld\n", value);
}

PROBED void fill(int* values, int count, uint32_t seed) {
  uint32_t state = seed;
  for (int index = 0; index < count; index++) {
    state = next_random(state);
    int centred = (int)(state % 2001) - 1000;
    values[index] = clamp(centred, -900, 900);
  }
}

PROBED int insertion_sort(int* values, int count) {
  int moves = 0;
  for (int sorted = 1; sorted < count; sorted++) {
    int held = values[sorted];
    int hole = sorted;
    while (hole > 0 && values[hole - 1] > held) {
      values[hole] = values[hole - 1];
      hole--;
      moves++;
    }
    values[hole] = held;
  }
  return moves;
}

PROBED long search(const int* values, long count, int wanted) {
  long low = 0;
  long high = count;
  while (low < high) {
    long middle = low + (high - low) / 2;
    int found = values[middle];
    if (found == wanted) return middle;
    low = found < wanted ? middle + 1 : low;
    high = found < wanted ? high : middle;
  }
  return -1;
}

PROBED double area(const struct point* points, unsigned count, float scale) {
  double twice = 0;
  for (unsigned corner = 0; corner < count; corner++) {
    struct point from = points[corner];
    struct point to = points[(corner + 1) % count];
    double cross = from.x * to.y - to.x * from.y;
    twice += cross;
  }
  float squared = scale * scale;
  report((long)twice);
  return twice / 2 * squared;
}

PROBED struct point midpoint(struct point from, struct point to) {
  struct point middle = {(from.x + to.x) / 2, (from.y + to.y) / 2};
  double slope = (to.y - from.y) / (to.x - from.x);
  report((long)(slope * 100));
  return middle;
}

PROBED struct node* insert(struct node* root, struct node* added) {
  if (root == NULL) return added;
  long key = added->key;
  if (key < root->key) {
    root->left = insert(root->left, added);
  } else {
    root->right = insert(root->right, added);
  }
  return root;
}

PROBED int height(const struct node* tree, int depth) {
  if (tree == NULL) return depth;
  int left = height(tree->left, depth + 1);
  int right = height(tree->right, depth + 1);
  return left > right ? left : right;
}

PROBED enum trend classify(struct span span, signed char bias, _Bool inverted) {
  int last = span.first + span.length - 1;
  int change = numbers[last] - numbers[span.first] + bias;
  enum trend trend = change > 0 ? rising : change < 0 ? falling : flat;
  report(change + span.flags);
  return inverted ? (enum trend)(-trend) : trend;
}

static __attribute__((noinline)) uint64_t power(uint64_t base, unsigned exponent, uint64_t modulus) {
  uint64_t result = 1;
  while (exponent != 0) {
    uint8_t bit = exponent & 1;
    if (bit) result = result * base % modulus;  // line: each bit
    base = base * base % modulus;
    exponent >>= 1;
  }
  return result;
}

PROBED long weigh(long a, int b, short c, unsigned char d, long e, long f, long g, int h) {
  long front = a * b + c;
  report(front);
  long back = d + e * f - g;
  report(back);
  return front - back * h;
}

int main(void) {
  const int count = 8;
  fill(numbers, count, 2463534242U);
  struct node* root = NULL;
  for (int index = 0; index < count; index++) {
    nodes[index].key = numbers[index];
    root = insert(root, &nodes[index]);
  }
  report(height(root, 0));
  int moves = insertion_sort(numbers, count);
  report(moves + search(numbers, count, numbers[5]) + search(numbers, count, 5000));
  report((long)area(corners, 4, 1.5F));
  struct point middle = midpoint(corners[0], corners[2]);
  report((long)(middle.x * middle.y));
  report(classify((struct span){1, 4, 19}, -7, 1));
  report((long)(power(moves, 45, 1000003) + power(moves + 1, 6, 1000003)));
  report(weigh(1L << 33, -3, -4, 250, 6, 7, 8, -9));
  return 0;
}
