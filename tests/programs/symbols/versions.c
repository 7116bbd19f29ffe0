#include "testing.h"

PROBED long old_code(long number) { return number + 1; }
PROBED long new_code(long number) { return number + 2; }

__asm__(".symver old_code, answer@VERSION_1");
__asm__(".symver new_code, answer@@VERSION_2");
