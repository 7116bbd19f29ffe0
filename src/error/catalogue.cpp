#include "error/catalogue.h"

#include <jansson.h>
#include <weft/error_words.h>

#include <cstring>

#include "error/records.h"

namespace weft {
namespace {

struct CatalogueEntry {
  const char* uuid;
  const char* name;
  std::string_view words;
};

constexpr CatalogueEntry kEntries[] = {
#include "error/catalogue/calls.inc"
#include "error/catalogue/cli.inc"
#include "error/catalogue/codegen.inc"
#include "error/catalogue/control.inc"
#include "error/catalogue/export.inc"
#include "error/catalogue/flight.inc"
#include "error/catalogue/gdb.inc"
#include "error/catalogue/kernel.inc"
#include "error/catalogue/kernel_probes.inc"
#include "error/catalogue/lang.inc"
#include "error/catalogue/locks.inc"
#include "error/catalogue/patch.inc"
#include "error/catalogue/process.inc"
#include "error/catalogue/profile.inc"
#include "error/catalogue/recording.inc"
#include "error/catalogue/symbols.inc"
#include "error/catalogue/syscalls.inc"
#include "error/catalogue/system.inc"
#include "error/catalogue/trace.inc"
#include "error/catalogue/tracepoints.inc"
#include "error/catalogue/why.inc"
#include "error/catalogue/why_files.inc"
#include "error/catalogue/why_network.inc"
#include "error/catalogue/why_resources.inc"
};

const weft_catalogues* own_catalogues() {
  static const Catalogues kLoaded = load_own_catalogues();
  return kLoaded.get();
}

}  // namespace

Catalogues load_own_catalogues() {
  Catalogues set(weft_catalogues_new(), weft_catalogues_free);
  json_t* errors = json_array();
  for (const CatalogueEntry& entry : kEntries) {
    const std::string meaning(entry.words.substr(0, entry.words.find('\n')));
    const std::string remedy(entry.words.substr(std::min(entry.words.size(), meaning.size() + 1)));
    json_array_append_new(
        errors, json_pack("{ssss s{ss} s{ss}}", "id", entry.uuid, "name", entry.name, "meaning", "en",
                          meaning.c_str(), "remedy", "en", remedy.c_str()));
  }
  json_t* document = json_pack("{ssssso}", "source", "d116199e-e05a-4143-85d2-d60100f6731e", "name", "weft",
                               "errors", errors);
  char* text = json_dumps(document, 0);
  weft_catalogues_add(set.get(), text, std::strlen(text));
  free(text);
  json_decref(document);
  return set;
}

const weft_entry* find_in_catalogue(std::string_view name) {
  return weft_catalogues_find_name(own_catalogues(), std::string(name).c_str());
}

const weft_entry* find_in_catalogue(const weft_record& record) {
  return weft_catalogues_find(own_catalogues(), &record);
}

std::string text_of(const weft_uuid& id) {
  std::string text(WEFT_UUID_TEXT_SIZE - 1, ' ');
  weft_uuid_print(&id, text.data());
  return text;
}

std::optional<std::string> id_of(const Error& failure) {
  const weft_entry* entry = find_in_catalogue(failure.name);
  return entry != nullptr ? std::optional(text_of(entry->error)) : std::nullopt;
}

std::string words_of(const weft_entry& entry, const weft_record* record, const char* language,
                     unsigned which) {
  which |= WEFT_WORDS_RAW;
  std::string words(weft_entry_words(&entry, record, language, which, nullptr, 0), ' ');
  weft_entry_words(&entry, record, language, which, words.data(), words.size() + 1);
  return words;
}

std::string message_of(const Error& failure) {
  const std::vector<uint8_t> bytes = encode_records({&failure, 1});
  weft_reader reader{};
  weft_reader_start(&reader, bytes.data(), bytes.size());
  weft_record record{};
  if (weft_reader_next(&reader, &record) != WEFT_READ_RECORD) return failure.name;
  const weft_entry& entry = *find_in_catalogue(record);
  return words_of(entry, &record, "en",
                  entry.is_brief != 0 ? WEFT_WORDS_MEANING : WEFT_WORDS_MEANING | WEFT_WORDS_REMEDY);
}

}  // namespace weft
