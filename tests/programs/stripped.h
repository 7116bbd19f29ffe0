#pragma once

struct parcel {
  const char* town;
  int kilos;
};
