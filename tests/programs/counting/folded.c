// Two functions that a linker can fold into one, and one that is both inlined and called.
#include <stdio.h>
#include <string.h>

struct apple {
  int weight, pips;
};

struct car {
  int wheels, doors;
};

volatile int sink;

__attribute__((noinline)) int apple_sum(struct apple* apple) { return apple->weight * 7 + apple->pips; }
__attribute__((noinline)) int car_sum(struct car* car) { return car->wheels * 7 + car->doors; }

__attribute__((noinline)) int passing(struct car* car) { return car_sum(car); }

void note(int number) { sink = number; }
void (*volatile noting)(int) = note;

int main(int argc, char** argv) {
  struct apple apple = {150 * argc, 5};
  struct car car = {4 * argc, 3};
  struct apple* volatile apples = &apple;
  struct car* volatile cars = &car;
  for (int turn = 0; turn < 10; turn++) note(apple_sum(apples));
  for (int turn = 0; turn < 3; turn++) noting(passing(cars));
  for (int turn = 0; turn < 1000; turn++) sink = strcasecmp(argv[0], "other");
}
