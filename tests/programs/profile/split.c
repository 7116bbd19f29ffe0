// split ROUNDS: in each round, 60 ms of CPU time in heavy, 30 in medium and 10 in light.
#include "profile/spin.h"

PROBED void heavy(void) { spin(60); }
PROBED void medium(void) { spin(30); }
PROBED void light(void) { spin(10); }

PROBED void lesser_two(void) {
  medium();
  light();
  KEEP(0);
}

int main(int count, char** words) {
  REQUIRE(count == 2);
  for (int round = atoi(words[1]); round > 0; round--) {
    heavy();
    lesser_two();
  }
  say("done");
}
