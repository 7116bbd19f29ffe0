// What a feature does when its recording is read, live or from a file. Plain tables need none of it.
#pragma once

#include "analysis/activity.h"
#include "outputs/errors.h"
#include "outputs/palette.h"
#include "outputs/text_settings.h"

namespace weft::outputs {

// Which outputs the tables are wanted for, beside metrics.
struct Uses {
  bool lines = false;  // text and JSON
  bool stacks = false;
  bool page = false;
};

// Where an event's lines go.
struct EventOutput {
  std::string& out;
  JsonWriter* json = nullptr;  // null for text
  Palette palette;
  TimeColumn time;
};

// What the closing summary says of a probe, in text.
enum class ProbeLine : uint8_t { whole, only_sites, none };

class View {
 public:
  virtual ~View() = default;

  // For totals that are added up from events, and so follow the filters. It sees every item, in no order of
  // time, and returns whether nothing else needs it.
  virtual bool take(const trace::Item& /*item*/, analysis::SymbolNames& /*symbols*/, Uses /*uses*/) {
    return false;
  }
  // For a page: each event that is no span, in the order of time.
  virtual void note(const analysis::Occurrence& /*event*/, uint64_t /*elapsed_ns*/) {}
  // Adds what it has added up to the stored tables, and what follows from those.
  virtual void derive(trace::TableList& /*tables*/, Uses /*uses*/) {}

  // Returns false to have it printed as any other event.
  virtual bool append_event(const EventOutput& /*output*/, const analysis::Occurrence& /*event*/) {
    return false;
  }
  // The tables as text. Each is a plain one unless this is overridden.
  virtual void append_tables(std::string& out, const trace::TableList& tables) const;
  // Lines that start with "weft: ", for the tables that are closing ones.
  virtual void append_closing(std::string& /*out*/, const trace::TableList& /*tables*/) const {}
  [[nodiscard]] virtual ProbeLine line_for(const trace::Probe& /*probe*/,
                                           const trace::ProbeTotals& /*totals*/) const {
    return ProbeLine::whole;
  }

  void limit_rows(std::optional<size_t> most) { most_rows_ = most; }
  // Of a table in text: the user's choice, if there is one.
  [[nodiscard]] size_t most_rows(size_t usual) const { return most_rows_.value_or(usual); }

 private:
  std::optional<size_t> most_rows_;
};

// Gives null for a command that has no view of its own.
using ViewMaker = std::unique_ptr<View> (*)(std::string_view subcommand);

}  // namespace weft::outputs
