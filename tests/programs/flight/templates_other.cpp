#include "templates.h"

int from_other_file(int id) {
  place(id);
  return twice(id);
}

// A linker that collects unused sections drops it.
void never_called(int id) { WEFT_TRACE(book, unused, id); }
