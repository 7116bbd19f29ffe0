// `weft explain`: errors by id or name, or those in a log.
#include <weft/error_words.h>

#include <set>

#include "base/names.h"
#include "cli/commands.h"
#include "commands/messages.h"
#include "error/catalogue.h"
#include "error/records.h"
#include "outputs/explanations.h"
#include "outputs/line_output.h"

namespace weft::cli {
namespace {

constexpr size_t kLargestErrorLog = 64 << 20;

struct ExplainOptions {
  std::vector<std::string> subjects;
  std::vector<std::string> catalogues;
  std::optional<std::string> language;
  bool json = false;
};

class Explainer {
 public:
  explicit Explainer(const ExplainOptions& options) : options_(options) {
    note_problem(weft_catalogues_load_installed(catalogues_.get()));
    for (const std::string& path : options.catalogues)
      note_problem(weft_catalogues_load(catalogues_.get(), path.c_str()));
  }

  Result<void> explain(const std::string& subject) {
    weft_uuid id{};
    const std::string text = weft_uuid_parse(subject.c_str(), &id) != 0 ? text_of(id) : subject;
    NearestNames nearest(subject);
    bool is_found = false;
    for (size_t index = 0; const weft_entry* entry = weft_catalogues_at(catalogues_.get(), index); index++) {
      nearest.consider(entry->name);
      if (text != text_of(entry->error) && !wildcard_matches(subject, entry->name)) continue;
      print(describe(*entry, nullptr), has_wildcard(subject));
      is_found = true;
    }
    if (is_found) return {};
    if (subject.find('/') != std::string::npos || access(subject.c_str(), F_OK) == 0)
      return explain_log(subject);
    return error("explain.unknown", {{"subject", subject}, {"nearest", nearest.names()}});
  }

  Result<void> flush() {
    output_.flush();
    return output_.status();
  }

 private:
  void notify(const Error& notice) {
    output_.flush();
    show(notice, options_.json, outputs::Severity::notice);
  }

  void note_problem(int status) {
    if (status != 0)
      notify(error("explain.bad_catalogue", {{"problem", weft_catalogues_problem(catalogues_.get())}}));
  }

  [[nodiscard]] outputs::Explanation describe(const weft_entry& entry, const weft_record* record) const {
    const char* language = options_.language ? options_.language->c_str() : nullptr;
    return {record != nullptr ? decode_record(*record, entry.name) : Error{entry.name}, text_of(entry.error),
            entry.source_name, words_of(entry, record, language, WEFT_WORDS_MEANING),
            words_of(entry, record, language, WEFT_WORDS_REMEDY)};
  }

  void print(const outputs::Explanation& explanation, bool as_row) {
    output_.buffer() += outputs::format_explanation(explanation, format_for(options_.json), as_row);
    output_.flush_if_full();
  }

  Result<void> explain_log(const std::string& path) {
    const std::string bytes = WEFT_TRY(read_file(path, kLargestErrorLog));
    weft_reader reader{};
    weft_reader_start(&reader, bytes.data(), bytes.size());
    std::optional<size_t> damage;
    std::set<size_t> incomplete;
    std::string unknown_source;
    size_t unknown = 0;
    weft_record record{};
    for (weft_read found{}; (found = weft_reader_next(&reader, &record)) != WEFT_READ_END;) {
      if (found == WEFT_READ_DAMAGE) {
        damage = damage.value_or(reader.damage);
      } else if (const weft_entry* entry = weft_catalogues_find(catalogues_.get(), &record)) {
        outputs::Explanation explanation = describe(*entry, &record);
        explanation.failure = reader.buffers;
        explanation.unix_seconds = reader.header.unix_seconds;
        print(explanation, false);
      } else if (unknown++ == 0) {
        unknown_source = text_of(record.source);
      }
      if (reader.header.state != WEFT_ERRORS_COMPLETE) incomplete.insert(reader.buffers);
    }
    if (unknown != 0)
      notify(error("explain.unknown_records", {{"count", unknown}, {"source", unknown_source}}));
    if (!incomplete.empty()) notify(error("explain.incomplete", {{"count", incomplete.size()}}));
    if (damage && reader.buffers == 0) return error("log.not_a_log", {{"path", path}});
    if (damage) return error("log.damaged", {{"path", path}, {"offset", *damage}});
    return {};
  }

  const ExplainOptions& options_;
  Catalogues catalogues_ = load_own_catalogues();
  outputs::LineOutput output_{STDOUT_FILENO};
};

Result<int> run_explain(const ExplainOptions& options) {
  Explainer explainer(options);
  for (const std::string& subject :
       options.subjects.empty() ? std::vector<std::string>{"*"} : options.subjects) {
    const Result<void> explained = explainer.explain(subject);
    WEFT_TRY(explainer.flush());
    WEFT_TRY(explained);
  }
  return 0;
}

}  // namespace

Command explain_command() {
  const auto options = std::make_shared<ExplainOptions>();
  return {"explain",
          "Give the meaning and the remedy of an error, or of those in a log",
          {{"ID_OR_FILE", &options->subjects, "",
            "An error's UUID or name, a wildcard, or a log; without one, all errors"},
           {"--catalogue", &options->catalogues, "PATH", "Also use this catalogue, or the folder of them"},
           {"--language", &options->language, "LANG", "Such as de; the default is the environment's"},
           {"--json", &options->json, "", "Print JSON Lines"}},
          [options] { return run_explain(*options); }};
}

}  // namespace weft::cli
