#pragma once

struct customer {
  const char* name;
  int tier;
};

struct order {
  long id;
  int quantity;
  char symbol[8];
  const struct customer* customer;
};

extern long orders_filled;

long fill_order(const struct order* order, int price);
