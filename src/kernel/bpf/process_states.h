// The process filter's map, for both sides: its one value has a byte for each process id.
#pragma once

enum { WEFT_PROCESS_IDS = 1 << 22 };  // the most that Linux allows

enum weft_process_state {
  WEFT_UNWATCHED = 0,
  WEFT_WATCHED = 1,
  WEFT_AWAITS_EXEC = 2,  // a launched command: it is watched from inside its first exec that succeeds
};

// With the zero at its end.
enum { WEFT_THREAD_NAME_SIZE = 16 };
