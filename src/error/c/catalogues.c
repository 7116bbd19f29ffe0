// Loads catalogues, which are JSON, and finds their entries.
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <limits.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <weft/error_words.h>

enum { kLargestCatalogue = 8 << 20 };

extern const char weft_embedded_perf_event_json_begin[], weft_embedded_perf_event_json_end[];

struct weft_catalogues {
  json_t* documents;  // the entries point into them
  json_t* by_id;      // both UUIDs, as bytes, to an index
  json_t* by_name;
  struct weft_entry** entries;
  size_t count;
  size_t capacity;
  char problem[PATH_MAX + JSON_ERROR_TEXT_LENGTH + 64];
};

struct key {
  struct weft_uuid source;
  struct weft_uuid error;
};

static int fail(struct weft_catalogues* set, const char* path, const char* problem) {
  snprintf(set->problem, sizeof set->problem, "%s: %s", path, problem);
  return -1;
}

static const char* text_in(const json_t* object, const char* key) {
  const char* text = json_string_value(json_object_get(object, key));
  return text != NULL ? text : "";
}

static const struct weft_entry* entry_at(const struct weft_catalogues* set, const json_t* index) {
  return index != NULL ? weft_catalogues_at(set, (size_t)json_integer_value(index)) : NULL;
}

static bool keep(struct weft_catalogues* set, struct weft_entry entry) {
  const struct key key = {entry.source, entry.error};
  if (json_object_getn(set->by_id, (const char*)&key, sizeof key) != NULL) return true;
  if (set->count == set->capacity) {
    const size_t capacity = 2 * set->capacity + 64;
    struct weft_entry** grown = reallocarray(set->entries, capacity, sizeof(struct weft_entry*));
    if (grown == NULL) return false;
    set->entries = grown;
    set->capacity = capacity;
  }
  struct weft_entry* kept = malloc(sizeof entry);
  if (kept == NULL) return false;
  *kept = entry;
  const json_int_t index = (json_int_t)set->count;
  set->entries[set->count++] = kept;
  if (json_object_get(set->by_name, entry.name) == NULL)
    json_object_set_new(set->by_name, entry.name, json_integer(index));
  return json_object_setn_new_nocheck(set->by_id, (const char*)&key, sizeof key, json_integer(index)) == 0;
}

static int add_entries(struct weft_catalogues* set, const json_t* document, const char* path) {
  struct weft_entry entry = {.source_name = text_in(document, "name")};
  const json_t* errors = json_object_get(document, "errors");
  if (!weft_uuid_parse(text_in(document, "source"), &entry.source) || !json_is_array(errors))
    return fail(set, path, "a catalogue has a \"source\", which is a UUID, and a list of \"errors\"");
  int status = 0;
  for (size_t index = 0; index < json_array_size(errors); index++) {
    const json_t* words = json_array_get(errors, index);
    entry.words = words;
    entry.name = text_in(words, "name");
    entry.is_brief = json_is_true(json_object_get(words, "brief"));
    if (!weft_uuid_parse(text_in(words, "id"), &entry.error) || *entry.name == '\0' ||
        json_object_size(json_object_get(words, "meaning")) == 0) {
      char problem[128];
      snprintf(problem, sizeof problem, "error %zu lacks a UUID as its \"id\", a \"name\" or a \"meaning\"",
               index + 1);
      status = fail(set, path, problem);
    } else if (!keep(set, entry)) {
      return fail(set, path, strerror(ENOMEM));
    }
  }
  return status;
}

static int add_document(struct weft_catalogues* set, const char* json, size_t size, const char* path) {
  if (size > kLargestCatalogue) return fail(set, path, "it is larger than the limit of 8 MiB");
  const size_t mark = size >= 3 && memcmp(json, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
  json_error_t failure;
  json_t* document = json_loadb(json + mark, size - mark, 0, &failure);
  if (document == NULL) {
    char problem[JSON_ERROR_TEXT_LENGTH + 48];
    snprintf(problem, sizeof problem, "line %d is not JSON in UTF-8: %s", failure.line, failure.text);
    return fail(set, path, problem);
  }
  if (json_array_append_new(set->documents, document) != 0) return fail(set, path, strerror(ENOMEM));
  return add_entries(set, document, path);
}

static int load_file(struct weft_catalogues* set, const char* path) {
  const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return fail(set, path, strerror(errno));
  char* json = malloc(kLargestCatalogue + 1);
  const ssize_t size = json != NULL ? read(file, json, kLargestCatalogue + 1) : -1;
  const int status =
      size < 0 ? fail(set, path, strerror(errno)) : add_document(set, json, (size_t)size, path);
  free(json);
  close(file);
  return status;
}

static int is_catalogue(const struct dirent* file) {
  const char* extension = strrchr(file->d_name, '.');
  return extension != NULL && strcmp(extension, ".json") == 0;
}

int weft_catalogues_load(struct weft_catalogues* catalogues, const char* path) {
  struct dirent** files = NULL;
  const int count = scandir(path, &files, is_catalogue, alphasort);
  if (count < 0) return load_file(catalogues, path);
  int status = 0;
  for (int index = 0; index < count; index++) {
    char file[PATH_MAX + NAME_MAX + 2];
    snprintf(file, sizeof file, "%s/%s", path, files[index]->d_name);
    status |= load_file(catalogues, file);
    free(files[index]);
  }
  free(files);
  return status;
}

int weft_catalogues_load_installed(struct weft_catalogues* catalogues) {
  const char* chosen = secure_getenv("WEFT_CATALOGUE_PATH");
  char* paths = NULL;
  if (asprintf(&paths, "%s:/usr/local/share/weft/errors:/usr/share/weft/errors",
               chosen != NULL ? chosen : "") < 0)
    return fail(catalogues, "WEFT_CATALOGUE_PATH", strerror(ENOMEM));
  int status = 0;
  char* rest = NULL;
  for (const char* path = strtok_r(paths, ":", &rest); path != NULL; path = strtok_r(NULL, ":", &rest)) {
    if (access(path, F_OK) == 0) status |= weft_catalogues_load(catalogues, path);
  }
  free(paths);
  return status;
}

int weft_catalogues_add(struct weft_catalogues* catalogues, const char* json, size_t size) {
  return add_document(catalogues, json, size, "catalogue");
}

struct weft_catalogues* weft_catalogues_new(void) {
  struct weft_catalogues* set = calloc(1, sizeof *set);
  if (set == NULL) return NULL;
  set->documents = json_array();
  set->by_id = json_object();
  set->by_name = json_object();
  const size_t size =
      (uintptr_t)weft_embedded_perf_event_json_end - (uintptr_t)weft_embedded_perf_event_json_begin;
  if (weft_catalogues_add(set, weft_embedded_perf_event_json_begin, size) == 0) return set;
  weft_catalogues_free(set);
  return NULL;
}

void weft_catalogues_free(struct weft_catalogues* catalogues) {
  if (catalogues == NULL) return;
  for (size_t index = 0; index < catalogues->count; index++) free(catalogues->entries[index]);
  free(catalogues->entries);
  json_decref(catalogues->documents);
  json_decref(catalogues->by_id);
  json_decref(catalogues->by_name);
  free(catalogues);
}

const char* weft_catalogues_problem(const struct weft_catalogues* catalogues) { return catalogues->problem; }

const struct weft_entry* weft_catalogues_at(const struct weft_catalogues* catalogues, size_t index) {
  return index < catalogues->count ? catalogues->entries[index] : NULL;
}

const struct weft_entry* weft_catalogues_find(const struct weft_catalogues* catalogues,
                                              const struct weft_record* record) {
  const struct key key = {record->source, record->error};
  return entry_at(catalogues, json_object_getn(catalogues->by_id, (const char*)&key, sizeof key));
}

const struct weft_entry* weft_catalogues_find_name(const struct weft_catalogues* catalogues,
                                                   const char* name) {
  return entry_at(catalogues, json_object_get(catalogues->by_name, name));
}
