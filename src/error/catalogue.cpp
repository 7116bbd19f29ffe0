#include "error/catalogue.h"

#include <weft/error_words.h>

#include "error/records.h"

// The files of catalogue/, each with a form feed after it.
extern "C" const char weft_embedded_catalogues_begin[], weft_embedded_catalogues_end[];

namespace weft {
namespace {

const weft_catalogues* own_catalogues() {
  static const Catalogues kLoaded = load_own_catalogues();
  return kLoaded.get();
}

}  // namespace

Catalogues load_own_catalogues() {
  Catalogues set(weft_catalogues_new(), weft_catalogues_free);
  std::string_view rest(&weft_embedded_catalogues_begin[0], &weft_embedded_catalogues_end[0]);
  for (size_t end = 0; (end = rest.find('\f')) != std::string_view::npos; rest.remove_prefix(end + 1))
    weft_catalogues_add(set.get(), rest.data(), end);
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
