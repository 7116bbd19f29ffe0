// A library with 64 functions that never run, one that leaves by a tail call, and one that unloads it.
#include <dlfcn.h>

#ifndef ADDED
#define ADDED 0
#endif

#include "testing.h"

#define IDLE(name) \
  PROBED long idle_##name(long number) { return strtol(#name, NULL, 10) + number; }
#define IDLE_4(name) IDLE(name##0) IDLE(name##1) IDLE(name##2) IDLE(name##3)
#define IDLE_16(name) IDLE_4(name##0) IDLE_4(name##1) IDLE_4(name##2) IDLE_4(name##3)
#define IDLE_64(name) IDLE_16(name##0) IDLE_16(name##1) IDLE_16(name##2) IDLE_16(name##3)

IDLE_64(1)

PROBED long reloaded_jump(const char* text) { return strtol(text, NULL, 10); }

PROBED long reloaded_run(long number) { return reloaded_jump("7") + number + ADDED; }

PROBED int reloaded_unload(void* library) { return dlclose(library); }
