// Sites in code that several files have copies of.
#pragma once

#include <weft/trace.h>

#include <stdexcept>
#include <string>

enum class Side : unsigned char { buy = 1, sell = 200 };

template <typename Value>
__attribute__((noinline)) Value twice(Value value) {
  WEFT_TRACE(book, twice, value);
  return value + value;
}

inline std::string long_name(int id) { return std::string(40, 'n') + std::to_string(id); }

inline void place(int id) {
  WEFT_SPAN(book, place, id, Side::sell);
  WEFT_TRACE(book, named, long_name(id).c_str());
  if (id == 2) throw std::runtime_error("refused");
}

int from_other_file(int id);
