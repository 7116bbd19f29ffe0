// A library of market.c. Built under other names, it is its plug-in too.
__thread long charged = 3;

long commission(long amount) {
  charged++;
  return amount / 10;
}
