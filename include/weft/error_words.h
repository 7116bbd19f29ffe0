/* Reads error records, turns them into words through catalogues, and keeps them in a log.
 * Link with `pkg-config --libs weft-errors`. All input is untrusted. */
#ifndef WEFT_ERROR_WORDS_H
#define WEFT_ERROR_WORDS_H

#include <weft/errors.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Walks one buffer, or a log, which is one buffer after another. */
struct weft_reader {
  const unsigned char* bytes;
  size_t size;
  size_t offset;                    /* of what is read next */
  size_t buffer_end;                /* likewise an offset */
  size_t buffers;                   /* how many have been entered: each describes one failure */
  struct weft_errors_header header; /* of the last of them */
  size_t damage;                    /* the offset at which WEFT_READ_DAMAGE was found */
};

/* It points into the reader's bytes. */
struct weft_record {
  struct weft_uuid source;
  struct weft_uuid error;
  const unsigned char* fields;
  size_t fields_size;
};

enum weft_read { WEFT_READ_END = 0, WEFT_READ_RECORD = 1, WEFT_READ_DAMAGE = 2 };

void weft_reader_start(struct weft_reader* reader, const void* bytes, size_t size);
/* After damage it can be called again, and goes on at the next buffer. */
enum weft_read weft_reader_next(struct weft_reader* reader, struct weft_record* record);

/* `*position` starts at 0. Returns 0 after the last field. Fields of unknown types come with their bytes. */
int weft_record_next_field(const struct weft_record* record, size_t* position, struct weft_field* field);
/* Returns 0 if there is none of that name. */
int weft_record_find_field(const struct weft_record* record, const char* name, struct weft_field* field);

#define WEFT_UUID_TEXT_SIZE 37
void weft_uuid_print(const struct weft_uuid* uuid, char text[WEFT_UUID_TEXT_SIZE]);
/* Returns 0 if the text is no UUID. */
int weft_uuid_parse(const char* text, struct weft_uuid* uuid);

/* A set of catalogues. Once it is loaded, any number of threads can use it. */
struct weft_catalogues;

/* It lives as long as its set. */
struct weft_entry {
  struct weft_uuid source;
  struct weft_uuid error;
  const char* source_name;
  const char* name;
  int is_brief; /* its remedy is for someone who asks, and is left out of the message */
  const void* words;
};

/* The set starts with the library's own catalogue. Returns NULL without memory. */
struct weft_catalogues* weft_catalogues_new(void);
void weft_catalogues_free(struct weft_catalogues* catalogues);

/* These return 0, or -1 if something could not be loaded; what could be is in the set even then. An error
 * that is known already keeps its first entry. */
int weft_catalogues_add(struct weft_catalogues* catalogues, const char* json, size_t size);
/* A file, or all the *.json files of a folder. */
int weft_catalogues_load(struct weft_catalogues* catalogues, const char* path);
/* The paths of WEFT_CATALOGUE_PATH, then weft/errors under /usr/local/share and /usr/share. */
int weft_catalogues_load_installed(struct weft_catalogues* catalogues);
/* After -1: the file, and what is wrong with it. */
const char* weft_catalogues_problem(const struct weft_catalogues* catalogues);

/* These return NULL for what they do not have. */
const struct weft_entry* weft_catalogues_at(const struct weft_catalogues* catalogues, size_t index);
const struct weft_entry* weft_catalogues_find(const struct weft_catalogues* catalogues,
                                              const struct weft_record* record);
const struct weft_entry* weft_catalogues_find_name(const struct weft_catalogues* catalogues,
                                                   const char* name);

enum weft_words {
  WEFT_WORDS_MEANING = 1,
  WEFT_WORDS_REMEDY = 2,
  WEFT_WORDS_RAW = 4 /* control characters are copied, and not written as \xNN */
};

/* Writes the chosen words as snprintf does: it returns their length, and always terminates them.
 * `language` is such as "de" or "pt_BR.UTF-8"; NULL means the environment's. Without a translation, they are
 * in English. With a NULL record, fields are shown as <name>. */
size_t weft_entry_words(const struct weft_entry* entry, const struct weft_record* record,
                        const char* language, unsigned which, char* text, size_t size);

/* Appends the buffer to a log of at most `limit` bytes, from which the oldest are dropped. Returns 0, or -1
 * with errno: EPERM if the file is not a plain one that only its owner, the caller, can reach; EFBIG if the
 * buffer is more than half the limit; EILSEQ if the file is no log. Several processes can share a log. */
int weft_errors_log(const struct weft_errors* errors, const char* path, size_t limit);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
