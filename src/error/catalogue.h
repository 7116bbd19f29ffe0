// The words and the UUID of every error.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "error/error.h"

struct weft_catalogues;
struct weft_entry;
struct weft_record;
struct weft_uuid;

namespace weft {

using Catalogues = std::unique_ptr<weft_catalogues, void (*)(weft_catalogues*)>;

// A fresh set of weft's own, to which others can be added.
Catalogues load_own_catalogues();

const weft_entry* find_in_catalogue(std::string_view name);
const weft_entry* find_in_catalogue(const weft_record& record);
std::string text_of(const weft_uuid& id);
std::optional<std::string> id_of(const Error& failure);

// `which` is of weft_words; without a `language`, it is the environment's. Fields are copied as they are, so
// escape the text for where it goes.
std::string words_of(const weft_entry& entry, const weft_record* record, const char* language,
                     unsigned which);
// One line: the meaning, then the remedy. It is not escaped either.
std::string message_of(const Error& failure);

}  // namespace weft
