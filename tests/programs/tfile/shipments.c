// Ships five parcels, with values that follow from their numbers.
#include <stdio.h>

struct address {
  const char* city;
  int zip;
};

struct parcel {
  long id;
  double kilos;
  unsigned fragile : 1;
  char label[12];
  struct address* to;
};

long shipped = 100;
int stock[5] = {50, 51, 52, 53, 54};
static struct address depot = {"Oslo", 150};

int tariff(int zone, const char* service);

__attribute__((noinline)) long ship(struct parcel* parcel, int zone, double rate) {
  long cost = (long)(parcel->kilos * rate) + tariff(zone, "express");
  shipped += 1;  // line: priced
  return cost;
}

int main(void) {
  long total = 0;
  for (int number = 0; number < 5; number++) {
    struct parcel parcel = {1000 + number, number + 0.5, number % 2, "", number == 3 ? NULL : &depot};
    snprintf(parcel.label, sizeof parcel.label, "box %d", number);
    total += ship(&parcel, number, 2.0 * (number + 1));
  }
  printf("%ld\n", total);
  return 0;
}
