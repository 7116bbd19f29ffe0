// A program with errors of its own: it produces two records, prints them, and adds them to a log.
//   cc bakery.c $(pkg-config --cflags --libs weft-errors) -o bakery
//   LANGUAGE=de ./bakery bakery.json RECIPE [LOG]
#include <stdio.h>
#include <weft/error_words.h>

static const struct weft_uuid kBakery = WEFT_UUID(0x6f1d1c52, 0x8a3e, 0x4b57, 0x9c0d, 0x2f6a1b7e4d90);
static const struct weft_uuid kTooHot = WEFT_UUID(0x0b7e2c1a, 0x5d44, 0x4f0e, 0x8a61, 0x93c5d2e7f108);
static const struct weft_uuid kThermostatStuck =
    WEFT_UUID(0xc4a90f37, 0x1e62, 0x4b8d, 0xb5f3, 0x7a0e6d29c451);

static void bake(const char* recipe, struct weft_errors* errors) {
  const struct weft_field heat[] = {weft_signed("value", 260), weft_signed("limit", 220),
                                    weft_text("recipe", recipe)};
  weft_errors_add(errors, &kBakery, &kTooHot, heat, 3);
  const struct weft_field time = weft_unsigned("seconds", 90);
  weft_errors_add(errors, &kBakery, &kThermostatStuck, &time, 1);
}

static void print(const struct weft_errors* errors, const struct weft_catalogues* catalogues) {
  struct weft_reader reader;
  struct weft_record record;
  weft_reader_start(&reader, errors->buffer, errors->size);
  while (weft_reader_next(&reader, &record) == WEFT_READ_RECORD) {
    const struct weft_entry* entry = weft_catalogues_find(catalogues, &record);
    if (entry == NULL) continue;
    char words[512];
    weft_entry_words(entry, &record, NULL, WEFT_WORDS_MEANING | WEFT_WORDS_REMEDY, words, sizeof words);
    printf("%s: %s\n", entry->name, words);
  }
}

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  unsigned char room[256];
  struct weft_errors errors;
  weft_errors_start(&errors, room, sizeof room);
  bake(argv[2], &errors);
  if (errors.state == WEFT_ERRORS_OUT_OF_SPACE)
    fprintf(stderr, "all records need %zu bytes\n", errors.needed);

  struct weft_catalogues* catalogues = weft_catalogues_new();
  if (catalogues == NULL) return 1;
  if (weft_catalogues_load(catalogues, argv[1]) != 0)
    fprintf(stderr, "%s\n", weft_catalogues_problem(catalogues));
  print(&errors, catalogues);
  weft_catalogues_free(catalogues);

  if (argc > 3 && weft_errors_log(&errors, argv[3], 4096) != 0) {
    perror(argv[3]);
    return 1;
  }
  return 0;
}
