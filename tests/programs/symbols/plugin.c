// Built several times, with different values of ADDED.
#include "testing.h"

#ifndef ADDED
#define ADDED 0
#endif

long plugin_calls;

PROBED long plugin_work(long number) {
  plugin_calls++;  // line: plugin body
  return number + ADDED;
}

PROBED void plugin_event(long loading) { KEEP(loading); }

__attribute__((constructor)) static void on_load(void) { plugin_event(1); }
__attribute__((destructor)) static void on_unload(void) { plugin_event(0); }

static long chosen_copy(long number) { return number + 1; }
static void* choose(void) { return (void*)chosen_copy; }
long plugin_indirect(long number) __attribute__((ifunc("choose")));
