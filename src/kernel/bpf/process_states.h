// The process filter's map, for both sides: its one value has a byte for each process id.
#pragma once

enum { WEFT_PROCESS_IDS = 1 << 22 };  // the most that Linux allows

enum weft_process_state {
  WEFT_UNWATCHED = 0,
  WEFT_WATCHED = 1,
  WEFT_AWAITS_EXEC = 2,  // a launched command: it is watched from inside its first exec that succeeds
  WEFT_HAS_LEFT = 3,     // by the exec of a program that is not wanted
};

// With the zero at its end.
enum { WEFT_THREAD_NAME_SIZE = 16 };

enum { WEFT_MOST_NAMES = 16 };

struct weft_filter_settings {
  // If there are any, a process stays only while the programs that it executes have one of them.
  char names[WEFT_MOST_NAMES][WEFT_THREAD_NAME_SIZE];
  unsigned name_count;
  unsigned follows_children;
};
