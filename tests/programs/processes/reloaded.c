// A library with 256 functions that never run, one that leaves by a tail call, and one that unloads it.
#include <dlfcn.h>

#include "testing.h"

#define IDLE(name) \
  PROBED long idle_##name(long number) { return number > 0 ? labs(atol(#name)) + number : atol(#name); }
#define FOUR(MACRO, name) MACRO(name##0) MACRO(name##1) MACRO(name##2) MACRO(name##3)
#define IDLE_4(name) IDLE(name##0) IDLE(name##1) IDLE(name##2) IDLE(name##3)
#define IDLE_16(name) IDLE_4(name##0) IDLE_4(name##1) IDLE_4(name##2) IDLE_4(name##3)
#define IDLE_64(name) IDLE_16(name##0) IDLE_16(name##1) IDLE_16(name##2) IDLE_16(name##3)

FOUR(IDLE_64, 1)

PROBED long reloaded_jump(const char* text) { return strtol(text, NULL, 10); }

PROBED long reloaded_run(long number) { return reloaded_jump("7") + number + ADDED; }

PROBED int reloaded_unload(void* library) { return dlclose(library); }
