// The producer as a kernel would use it: no C library, and a copy that can fail.
#include <stddef.h>

int copy_to_user(void* to, const void* from, size_t size);
#define WEFT_ERRORS_COPY copy_to_user
#include <weft/errors.h>

enum weft_errors_state report(void* buffer, size_t size, const char* text) {
  static const struct weft_uuid kId = WEFT_UUID(1, 2, 3, 4, 5);
  struct weft_errors errors;
  weft_errors_start(&errors, buffer, size);
  const struct weft_field fields[] = {weft_text("text", text), weft_errno("errno", 22)};
  return weft_errors_add(&errors, &kId, &kId, fields, 2);
}
