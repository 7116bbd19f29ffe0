// Fills a catalogue's sentences with a record's fields. Neither is ever a format string.
#include <inttypes.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <weft/error_words.h>

struct output {
  char* text;
  size_t capacity;
  size_t length;  // it counts what does not fit too
  bool is_raw;
};

static void put_plain(struct output* out, const char* text, size_t size) {
  if (out->length < out->capacity) {
    const size_t room = out->capacity - out->length;
    memcpy(out->text + out->length, text, size < room ? size : room);
  }
  out->length += size;
}

static void put_byte_in_hex(struct output* out, const char* prefix, unsigned char byte) {
  char text[8];
  put_plain(out, text, (size_t)snprintf(text, sizeof text, "%s%02x", prefix, byte));
}

static void put(struct output* out, const char* text, size_t size) {
  if (out->is_raw) return put_plain(out, text, size);
  const unsigned char* bytes = (const unsigned char*)text;
  for (size_t index = 0; index < size; index++) {
    // Terminals obey the controls from U+0080 to U+009F too.
    const bool is_high_control =
        bytes[index] == 0xc2 && index + 1 < size && (bytes[index + 1] & 0xe0) == 0x80;
    if (is_high_control) put_byte_in_hex(out, "\\x", bytes[index++]);
    if (is_high_control || bytes[index] < 0x20 || bytes[index] == 0x7f) {
      put_byte_in_hex(out, "\\x", bytes[index]);
    } else {
      put_plain(out, text + index, 1);
    }
  }
}

static void put_list(struct output* out, const char* texts, size_t size) {
  for (size_t offset = 0; offset < size;) {
    const size_t length = strnlen(texts + offset, size - offset);
    if (offset != 0) put_plain(out, ", ", 2);
    put(out, texts + offset, length);
    offset += length + 1;
  }
}

static void put_field(struct output* out, const struct weft_field* field) {
  char room[128] = "";
  const char* text = room;
  switch (field->type) {
    case WEFT_FIELD_SIGNED:
      snprintf(room, sizeof room, "%" PRId64, (int64_t)field->number);
      break;
    case WEFT_FIELD_UNSIGNED:
      snprintf(room, sizeof room, "%" PRIu64, field->number);
      break;
    case WEFT_FIELD_HEX:
      snprintf(room, sizeof room, "0x%" PRIx64, field->number);
      break;
    case WEFT_FIELD_ERRNO:
      text = strerror_r((int)field->number, room, sizeof room);
      break;
    case WEFT_FIELD_TEXT:
      return put(out, field->data, field->size);
    case WEFT_FIELD_LIST:
      return put_list(out, field->data, field->size);
    default:
      for (size_t index = 0; index < field->size; index++)
        put_byte_in_hex(out, "", ((const unsigned char*)field->data)[index]);
  }
  put_plain(out, text, strlen(text));
}

// Braces around anything but a field's name stand for themselves.
static size_t placeholder_name_size(const char* text) {
  if (text[0] != '{') return 0;
  const size_t size = strspn(text + 1, "abcdefghijklmnopqrstuvwxyz_0123456789");
  return size <= UINT8_MAX && text[1] > '9' && text[size + 1] == '}' ? size : 0;
}

// Returns false if the record has nothing to put there.
static bool put_placeholder(struct output* out, const struct weft_record* record, const char* text,
                            size_t size) {
  char name[UINT8_MAX + 1] = "";
  memcpy(name, text, size);
  const size_t before = out->length;
  struct weft_field field;
  if (record == NULL) {
    put_plain(out, "<", 1);
    put_plain(out, name, size);
    put_plain(out, ">", 1);
  } else if (weft_record_find_field(record, name, &field)) {
    put_field(out, &field);
  }
  return out->length != before;
}

// Each line is a sentence. One that lacks a field is left out, unless it opens the meaning.
static void put_sentences(struct output* out, const char* text, const struct weft_record* record,
                          bool keeps_first) {
  for (bool is_kept = keeps_first; *text != '\0'; is_kept = false) {
    const size_t before = out->length;
    bool is_whole = true;
    if (before != 0) put_plain(out, " ", 1);
    while (*text != '\0' && *text != '\n') {
      const size_t name_size = placeholder_name_size(text);
      const size_t size = name_size != 0 ? name_size + 2 : 1 + strcspn(text + 1, "{\n");
      if (name_size == 0) put(out, text, size);
      if (name_size != 0) is_whole &= put_placeholder(out, record, text + 1, name_size);
      text += size;
    }
    if (!is_whole && !is_kept) out->length = before;
    text += *text == '\n';
  }
}

static const char* language_of_environment(void) {
  static const char* const kVariables[] = {"LANGUAGE", "LC_ALL", "LC_MESSAGES", "LANG"};
  for (size_t index = 0; index < sizeof kVariables / sizeof *kVariables; index++) {
    const char* value = getenv(kVariables[index]);
    if (value != NULL && *value != '\0') return value;
  }
  return "en";
}

static const char* translation(json_t* texts, const char* language) {
  const json_t* candidates[] = {json_object_getn(texts, language, strcspn(language, ".@:")),
                                json_object_getn(texts, language, strcspn(language, "_-.@:")),
                                json_object_get(texts, "en"),
                                json_object_iter_value(json_object_iter(texts))};
  for (size_t index = 0; index < sizeof candidates / sizeof(json_t*); index++) {
    if (json_is_string(candidates[index])) return json_string_value(candidates[index]);
  }
  return "";
}

size_t weft_entry_words(const struct weft_entry* entry, const struct weft_record* record,
                        const char* language, unsigned which, char* text, size_t size) {
  struct output out = {text, size, 0, (which & WEFT_WORDS_RAW) != 0};
  if (language == NULL) language = language_of_environment();
  if (entry != NULL && (which & WEFT_WORDS_MEANING) != 0)
    put_sentences(&out, translation(json_object_get(entry->words, "meaning"), language), record, true);
  if (entry != NULL && (which & WEFT_WORDS_REMEDY) != 0)
    put_sentences(&out, translation(json_object_get(entry->words, "remedy"), language), record, false);
  if (size != 0) text[out.length < size ? out.length : size - 1] = '\0';
  return out.length;
}
