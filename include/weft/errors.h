/* Error records: machine-readable causes of a failure, written to a buffer that the caller owns.
 *
 * This header is the whole producer. It allocates nothing, keeps no state of its own, is safe in a signal
 * handler and needs no C library. <weft/error_words.h> reads the records and turns them into words.
 *
 *   unsigned char room[256];
 *   struct weft_errors errors;
 *   weft_errors_start(&errors, room, sizeof room);
 *   const struct weft_field fields[] = {weft_signed("value", 9), weft_signed("limit", 8)};
 *   weft_errors_add(&errors, &my_source, &too_many, fields, 2);
 */
#ifndef WEFT_ERRORS_H
#define WEFT_ERRORS_H

#ifndef __KERNEL__
#include <stddef.h>
#include <stdint.h>
#endif

/* Every write to the buffer goes through this, which is 0 on success. A kernel defines it as copy_to_user. */
#ifndef WEFT_ERRORS_COPY
#define WEFT_ERRORS_COPY(to, from, size) (__builtin_memcpy(to, from, size), 0)
#endif

#define WEFT_ERRORS_INLINE static inline __attribute__((always_inline))

struct weft_uuid {
  unsigned char bytes[16];
};

/* The five groups of a UUID: WEFT_UUID(0x49a44f5f, 0xf523, 0x45ef, 0xa36f, 0xf9cefb428aaf). */
#define WEFT_UUID(a, b, c, d, e)                                                                   \
  {                                                                                                \
    {                                                                                              \
      WEFT_UUID_PAIR(a, 16), WEFT_UUID_PAIR(a, 0), WEFT_UUID_PAIR(b, 0), WEFT_UUID_PAIR(c, 0),     \
          WEFT_UUID_PAIR(d, 0), WEFT_UUID_PAIR(e, 32), WEFT_UUID_PAIR(e, 16), WEFT_UUID_PAIR(e, 0) \
    }                                                                                              \
  }
#define WEFT_UUID_PAIR(group, shift) \
  (((group) + 0ULL) >> ((shift) + 8) & 0xff), (((group) + 0ULL) >> (shift)&0xff)

enum weft_errors_state {
  WEFT_ERRORS_COMPLETE = 0,
  WEFT_ERRORS_OUT_OF_SPACE = 1, /* the records that fitted are whole, and `needed` is the size for all */
  WEFT_ERRORS_FAULT = 2         /* a write failed, or a field was malformed; earlier records are whole */
};

enum weft_field_type {
  WEFT_FIELD_SIGNED = 1,
  WEFT_FIELD_UNSIGNED = 2,
  WEFT_FIELD_HEX = 3, /* an address or a mask */
  WEFT_FIELD_ERRNO = 4,
  WEFT_FIELD_TEXT = 5, /* without a terminator */
  WEFT_FIELD_LIST = 6, /* texts, each with a NUL after it */
  WEFT_FIELD_BYTES = 7
};

struct weft_field {
  const char* name;
  size_t name_size; /* at most 255 */
  unsigned type;    /* a weft_field_type, or to a reader perhaps a later one */
  uint64_t number;
  const void* data; /* for the types that are no numbers */
  size_t size;
};

/* The format, in little-endian order and without padding between its parts: this header, then records. */
#define WEFT_ERRORS_MAGIC 0x52524557U /* "WERR" */
#define WEFT_ERRORS_VERSION 1
#define WEFT_ERRORS_LARGEST (1U << 24)
struct weft_errors_header {
  uint32_t magic;
  uint16_t version;
  uint16_t header_size;
  uint32_t size; /* of the header and all whole records */
  uint32_t needed;
  uint32_t state;
  uint32_t unix_seconds; /* set by the log, else 0; lasts until 2106 */
};

/* A record is its size in 4 bytes, two UUIDs, then fields. A field is the size of its value in 4 bytes, its
 * type, the size of its name, the name, then the value. A number takes 8 bytes. */
#define WEFT_RECORD_HEAD_SIZE 36
#define WEFT_FIELD_HEAD_SIZE 6

struct weft_errors {
  unsigned char* buffer;
  size_t capacity;
  size_t size;   /* in use */
  size_t needed; /* the capacity that would have held everything */
  enum weft_errors_state state;
};

WEFT_ERRORS_INLINE size_t weft_text_size(const char* text) {
  size_t size = 0;
  if (text && __builtin_constant_p(__builtin_strlen(text))) return __builtin_strlen(text);
  while (text && text[size]) size++;
  return size;
}

WEFT_ERRORS_INLINE struct weft_field weft_number(const char* name, enum weft_field_type type,
                                                 uint64_t number) {
  const struct weft_field field = {name, weft_text_size(name), type, number, name, 0};
  return field;
}

WEFT_ERRORS_INLINE struct weft_field weft_data(const char* name, enum weft_field_type type, const void* data,
                                               size_t size) {
  const struct weft_field field = {name, weft_text_size(name), type, 0, data, size};
  return field;
}

#ifdef __cplusplus
#define WEFT_ERRORS_CAST(type, value) static_cast<type>(value)
#else
#define WEFT_ERRORS_CAST(type, value) ((type)(value))
#endif

WEFT_ERRORS_INLINE struct weft_field weft_signed(const char* name, int64_t number) {
  return weft_number(name, WEFT_FIELD_SIGNED, WEFT_ERRORS_CAST(uint64_t, number));
}
WEFT_ERRORS_INLINE struct weft_field weft_unsigned(const char* name, uint64_t number) {
  return weft_number(name, WEFT_FIELD_UNSIGNED, number);
}
WEFT_ERRORS_INLINE struct weft_field weft_hex(const char* name, uint64_t number) {
  return weft_number(name, WEFT_FIELD_HEX, number);
}
WEFT_ERRORS_INLINE struct weft_field weft_errno(const char* name, int number) {
  return weft_number(name, WEFT_FIELD_ERRNO, WEFT_ERRORS_CAST(uint64_t, number));
}
WEFT_ERRORS_INLINE struct weft_field weft_text(const char* name, const char* text) {
  return weft_data(name, WEFT_FIELD_TEXT, text, weft_text_size(text));
}

WEFT_ERRORS_INLINE int weft_field_is_number(const struct weft_field* field) {
  return field->type >= WEFT_FIELD_SIGNED && field->type <= WEFT_FIELD_ERRNO;
}

/* The helpers from here to weft_errors_start are not for callers. */

WEFT_ERRORS_INLINE int weft_errors_put_(unsigned char** at, const void* from, size_t size) {
  if (size != 0 && WEFT_ERRORS_COPY(*at, from, size) != 0) return 0;
  *at += size;
  return 1;
}

/* Word by word: copying a header that was just built on the stack would stall the processor. */
WEFT_ERRORS_INLINE enum weft_errors_state weft_errors_settle_(struct weft_errors* errors,
                                                              enum weft_errors_state state) {
  const uint64_t identity = WEFT_ERRORS_MAGIC | (WEFT_ERRORS_VERSION + 0ULL) << 32 |
                            (sizeof(struct weft_errors_header) + 0ULL) << 48;
  const uint64_t sizes = errors->size | (errors->needed + 0ULL) << 32;
  const uint64_t outcome = state;
  unsigned char* at = errors->buffer;
  const int is_good =
      errors->size == 0 || (weft_errors_put_(&at, &identity, 8) && weft_errors_put_(&at, &sizes, 8) &&
                            weft_errors_put_(&at, &outcome, 8));
  return errors->state = is_good ? state : WEFT_ERRORS_FAULT;
}

WEFT_ERRORS_INLINE int weft_errors_put_field_(unsigned char** at, const struct weft_field* field) {
  const int is_number = weft_field_is_number(field);
  const uint64_t size = is_number ? sizeof field->number : field->size;
  const uint64_t head = size | (field->type + 0ULL) << 32 | (field->name_size + 0ULL) << 40;
  return weft_errors_put_(at, &head, WEFT_FIELD_HEAD_SIZE) &&
         weft_errors_put_(at, field->name, field->name_size) &&
         (is_number ? weft_errors_put_(at, &field->number, sizeof field->number)
                    : weft_errors_put_(at, field->data, field->size));
}

/* With a capacity of 0, nothing is written and `needed` still counts. */
WEFT_ERRORS_INLINE enum weft_errors_state weft_errors_start(struct weft_errors* errors, void* buffer,
                                                            size_t capacity) {
  errors->buffer = WEFT_ERRORS_CAST(unsigned char*, buffer);
  errors->capacity = capacity;
  errors->needed = sizeof(struct weft_errors_header);
  errors->size = buffer && capacity >= errors->needed ? errors->needed : 0;
  if (!buffer && capacity != 0) return errors->state = WEFT_ERRORS_FAULT;
  if (weft_errors_settle_(errors, errors->size != 0 ? WEFT_ERRORS_COMPLETE : WEFT_ERRORS_OUT_OF_SPACE) ==
      WEFT_ERRORS_FAULT) {
    errors->size = 0;
  }
  return errors->state;
}

/* Appends one record. After one has been left out, so are all later ones. */
WEFT_ERRORS_INLINE enum weft_errors_state weft_errors_add(struct weft_errors* errors,
                                                          const struct weft_uuid* source,
                                                          const struct weft_uuid* error,
                                                          const struct weft_field* fields, size_t count) {
  size_t size = WEFT_RECORD_HEAD_SIZE;
  size_t index;
  unsigned char* at;
  int is_good = source && error && (fields || count == 0);
  if (errors->state == WEFT_ERRORS_FAULT) return errors->state;
#pragma GCC unroll 6
  for (index = 0; index < count; index++) {
    const struct weft_field* field;
    if (!is_good) break;
    field = &fields[index];
    is_good = field->name && field->name_size <= 255 && field->type <= 255 &&
              field->size <= WEFT_ERRORS_LARGEST && (field->data || field->size == 0);
    size += WEFT_FIELD_HEAD_SIZE + field->name_size + (weft_field_is_number(field) ? 8 : field->size);
  }
  if (!is_good || errors->needed + size > WEFT_ERRORS_LARGEST)
    return weft_errors_settle_(errors, WEFT_ERRORS_FAULT);
  errors->needed += size;
  if (errors->needed > errors->capacity) return weft_errors_settle_(errors, WEFT_ERRORS_OUT_OF_SPACE);

  at = errors->buffer + errors->size;
  is_good = weft_errors_put_(&at, &size, 4) && weft_errors_put_(&at, source, sizeof *source) &&
            weft_errors_put_(&at, error, sizeof *error);
#pragma GCC unroll 6
  for (index = 0; index < count; index++) is_good = is_good && weft_errors_put_field_(&at, &fields[index]);
  if (is_good) errors->size += size;
  return weft_errors_settle_(errors, is_good ? WEFT_ERRORS_COMPLETE : WEFT_ERRORS_FAULT);
}

#endif
