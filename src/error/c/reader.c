// Walks the bytes of records, and checks every length in them.
#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <weft/error_words.h>

static uint32_t size_at(const unsigned char* bytes) {
  uint32_t size = 0;
  memcpy(&size, bytes, sizeof size);
  return size;
}

void weft_reader_start(struct weft_reader* reader, const void* bytes, size_t size) {
  *reader = (struct weft_reader){.bytes = bytes, .size = bytes != NULL ? size : 0};
}

static enum weft_read skip_damage(struct weft_reader* reader) {
  const uint32_t magic = WEFT_ERRORS_MAGIC;
  reader->damage = reader->offset;
  // A buffer that was cut between two records has the next one right there.
  const size_t from = reader->offset + (reader->offset == reader->buffer_end);
  const unsigned char* next = memmem(reader->bytes + from, reader->size - from, &magic, sizeof magic);
  reader->offset = reader->buffer_end = next != NULL ? (size_t)(next - reader->bytes) : reader->size;
  return WEFT_READ_DAMAGE;
}

static bool enter_buffer(struct weft_reader* reader) {
  struct weft_errors_header header;
  const size_t left = reader->size - reader->offset;
  if (left < sizeof header) return false;
  memcpy(&header, reader->bytes + reader->offset, sizeof header);
  if (header.magic != WEFT_ERRORS_MAGIC || header.version != WEFT_ERRORS_VERSION ||
      header.header_size < sizeof header || header.header_size > left || header.size < header.header_size ||
      header.size > WEFT_ERRORS_LARGEST) {
    return false;
  }
  reader->header = header;
  reader->buffer_end = reader->offset + header.size;
  reader->offset += header.header_size;
  reader->buffers++;
  return true;
}

enum weft_read weft_reader_next(struct weft_reader* reader, struct weft_record* record) {
  while (reader->offset == reader->buffer_end) {
    if (reader->offset == reader->size) return WEFT_READ_END;
    if (!enter_buffer(reader)) return skip_damage(reader);
  }
  const unsigned char* head = reader->bytes + reader->offset;
  const size_t left =
      (reader->buffer_end < reader->size ? reader->buffer_end : reader->size) - reader->offset;
  if (left < WEFT_RECORD_HEAD_SIZE) return skip_damage(reader);
  const size_t size = size_at(head);
  if (size < WEFT_RECORD_HEAD_SIZE || size > left) return skip_damage(reader);

  memcpy(&record->source, head + sizeof(uint32_t), sizeof record->source);
  memcpy(&record->error, head + sizeof(uint32_t) + sizeof record->source, sizeof record->error);
  record->fields = head + WEFT_RECORD_HEAD_SIZE;
  record->fields_size = size - WEFT_RECORD_HEAD_SIZE;
  size_t position = 0;
  for (struct weft_field field; weft_record_next_field(record, &position, &field);) continue;
  if (position != record->fields_size) return skip_damage(reader);
  reader->offset += size;
  return WEFT_READ_RECORD;
}

int weft_record_next_field(const struct weft_record* record, size_t* position, struct weft_field* field) {
  if (*position > record->fields_size || record->fields_size - *position < WEFT_FIELD_HEAD_SIZE) return 0;
  const unsigned char* head = record->fields + *position;
  const size_t size = WEFT_FIELD_HEAD_SIZE + head[5] + (size_t)size_at(head);
  if (size > record->fields_size - *position) return 0;
  const unsigned char* name = head + WEFT_FIELD_HEAD_SIZE;
  *field = (struct weft_field){(const char*)name, head[5], head[4], 0, name + head[5], size_at(head)};
  if (weft_field_is_number(field)) {
    if (field->size != sizeof field->number) return 0;
    memcpy(&field->number, field->data, sizeof field->number);
  }
  *position += size;
  return 1;
}

int weft_record_find_field(const struct weft_record* record, const char* name, struct weft_field* field) {
  const size_t size = strlen(name);
  for (size_t position = 0; weft_record_next_field(record, &position, field);) {
    if (field->name_size == size && memcmp(field->name, name, size) == 0) return 1;
  }
  return 0;
}

static bool starts_group(size_t index) { return index == 4 || index == 6 || index == 8 || index == 10; }

void weft_uuid_print(const struct weft_uuid* uuid, char text[WEFT_UUID_TEXT_SIZE]) {
  for (size_t index = 0; index < sizeof uuid->bytes; index++) {
    if (starts_group(index)) *text++ = '-';
    text += snprintf(text, 3, "%02x", uuid->bytes[index]);
  }
}

static int digit_value(char digit) { return digit <= '9' ? digit - '0' : (digit | 0x20) - 'a' + 10; }

int weft_uuid_parse(const char* text, struct weft_uuid* uuid) {
  for (size_t index = 0; index < sizeof uuid->bytes; index++, text += 2) {
    if (starts_group(index) && *text++ != '-') return 0;
    if (!isxdigit((unsigned char)text[0]) || !isxdigit((unsigned char)text[1])) return 0;
    uuid->bytes[index] = (unsigned char)(digit_value(text[0]) << 4 | digit_value(text[1]));
  }
  return *text == '\0';
}
