// The input is an error log. If it starts with a brace, it has a catalogue first, up to a form feed.
#include <fcntl.h>
#include <unistd.h>
#include <weft/error_words.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "base/descriptor.h"
#include "error/catalogue.h"
#include "error/records.h"
#include "outputs/explanations.h"
#include "support/checks.h"
#include "targets.h"

namespace weft::fuzz {
namespace {

constexpr unsigned kAllWords = WEFT_WORDS_MEANING | WEFT_WORDS_REMEDY;

void check_words(const weft_entry& entry, const weft_record* record) {
  const size_t length = weft_entry_words(&entry, record, "pt_BR.UTF-8", kAllWords, nullptr, 0);
  for (const size_t room : {length + 1, length / 2 + 1}) {
    std::vector<char> text(room, 'x');
    const size_t again = weft_entry_words(&entry, record, "pt_BR.UTF-8", kAllWords, text.data(), room);
    require(again == length && std::strlen(text.data()) == room - 1, "words are cut as snprintf cuts");
    check_output(text.data(), outputs::Format::text);
  }
}

void explain(const weft_entry& entry, const weft_record& record, const weft_reader& reader) {
  check_words(entry, &record);
  const outputs::Explanation explanation{decode_record(record, entry.name),
                                         text_of(entry.error),
                                         entry.source_name,
                                         words_of(entry, &record, "en", WEFT_WORDS_MEANING),
                                         words_of(entry, &record, "de", WEFT_WORDS_REMEDY),
                                         reader.buffers,
                                         reader.header.unix_seconds};
  for (const outputs::Format format : {outputs::Format::text, outputs::Format::json})
    check_output(outputs::format_explanation(explanation, format), format);
  if (find_in_catalogue(entry.name) != nullptr) check_error(explanation.error);
}

void read_log(ByteView log, const weft_catalogues* foreign) {
  weft_reader reader{};
  weft_reader_start(&reader, log.data(), log.size());
  weft_record record{};
  size_t reads = 0;
  for (weft_read found{}; (found = weft_reader_next(&reader, &record)) != WEFT_READ_END;) {
    require(++reads <= log.size() && reader.offset <= log.size(), "the reader moves on, inside the log");
    if (found != WEFT_READ_RECORD) continue;
    const weft_entry* entry =
        foreign != nullptr ? weft_catalogues_find(foreign, &record) : find_in_catalogue(record);
    if (entry != nullptr) explain(*entry, record, reader);
  }
}

// The limit is so low that all but a tiny log must be shortened first.
void append_to(ByteView log) {
  constexpr size_t kLimit = 400;
  std::string path = std::filesystem::temp_directory_path() / "weft-fuzz-XXXXXX";
  must(write_all(Descriptor(mkstemp(path.data())).get(), log));
  const Error cause = error("log.not_a_log", {{"path", "p"}});
  const Result<void> appended = append_to_log(path, {&cause, 1}, kLimit);
  const uint64_t size = std::filesystem::file_size(path);
  unlink(path.c_str());
  require(appended ? size <= kLimit : size == log.size(), "a log keeps to its limit, or is left alone");
}

}  // namespace

void error_records(ByteView input) {
  if (!as_text(input).starts_with('{')) {
    read_log(input, nullptr);
    return append_to(input);
  }
  const std::string_view json = as_text(input).substr(0, as_text(input).find('\f'));
  const Catalogues set(weft_catalogues_new(), weft_catalogues_free);
  size_t index = 0;
  while (weft_catalogues_at(set.get(), index) != nullptr) index++;
  if (weft_catalogues_add(set.get(), json.data(), json.size()) != 0)
    require(*weft_catalogues_problem(set.get()) != '\0', "a refused catalogue has its problem");
  while (const weft_entry* entry = weft_catalogues_at(set.get(), index++)) check_words(*entry, nullptr);
  read_log(input.subspan(std::min(input.size(), json.size() + 1)), set.get());
}

}  // namespace weft::fuzz
