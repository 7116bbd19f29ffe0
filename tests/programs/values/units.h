#pragma once

#include "testing.h"

struct state* first(void);
struct state* second(void);
void show(long value);
