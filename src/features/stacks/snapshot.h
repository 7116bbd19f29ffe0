// Every thread of some processes, at about one moment.
#pragma once

#include "symbols/type_file.h"
#include "threads/waits.h"
#include "trace/table.h"

namespace weft::thread_stacks {

struct CollectedValue {
  trace::Cell value;    // a number or a string as it is; else its text
  std::string text;     // safe for a terminal
  std::string missing;  // the reason
  bool is_cut = false;
};

struct ThreadNow {
  threads::Look look;
  std::optional<threads::Wait> wait;
  std::vector<CollectedValue> values;
  size_t cycle = 0;  // the deadlock that it is part of, from 1
};

struct Request {
  std::vector<std::string> expressions;
  symbols::TypeFiles type_files;
};

}  // namespace weft::thread_stacks
