// Times writing one error record with three fields to a fresh buffer.
// Usage: error_record WORK CALLS THREADS RESULT_FILE, as hot.c
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <weft/errors.h>

static const struct weft_uuid kSource = WEFT_UUID(1, 2, 3, 4, 5);
static const struct weft_uuid kError = WEFT_UUID(6, 7, 8, 9, 10);
static const char* volatile attribute = "sample_freq";

__attribute__((noinline)) void refuse(struct weft_errors* errors, long value) {
  const struct weft_field fields[] = {weft_text("attribute", attribute), weft_signed("value", value),
                                      weft_signed("limit", 100)};
  weft_errors_add(errors, &kSource, &kError, fields, 3);
}

static double now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  const long calls = atol(argv[2]);
  unsigned char room[256];
  const double start = now_ns();
  for (long call = 0; call < calls; call++) {
    struct weft_errors errors;
    weft_errors_start(&errors, room, sizeof room);
    refuse(&errors, call);
    if (errors.state != WEFT_ERRORS_COMPLETE || errors.size <= sizeof(struct weft_errors_header)) return 1;
  }
  const double elapsed = now_ns() - start;
  FILE* file = fopen(argv[4], "w");
  return file == NULL || fprintf(file, "%.4f\n", elapsed / (double)calls) < 0 || fclose(file) != 0;
}
