// What the bytes of a record mean. The numbers of all enumerations here are stored in trace files.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/address.h"
#include "base/record.h"
#include "trace/type.h"

namespace weft::trace {

enum class ValueStatus : uint8_t {
  present = 0,
  truncated = 1,  // present, but cut at a limit; for a stack, also where unwinding could not go on
  unreadable = 2,
  division_by_zero = 3,
  optimised_out = 4,
  entry_not_seen = 5,  // it needs the function's entry, which came before tracing or was not kept
  tail_call = 6,       // the function left by a tail call whose return could not be probed
  not_in_scope = 7,    // it exists at other sites of the probe only
  unsupported = 8,     // the debug information describes it in a form that weft cannot evaluate
  suspended = 9,       // its load has faulted many times in a row, and was not tried
  out_of_range = 10,
  no_such_key = 11,
  gave_up = 12,       // a walk through a container reached its bound
  inconsistent = 13,  // a container's parts contradict each other
  not_held = 14,      // an optional is empty, or a variant holds another alternative
  overtaken = 15,     // a watched variable may have been written again before it was read
  bad_key = 16,       // a string that is to be a map's key is too long, or unreadable
};

enum class Encoding : uint8_t {
  bytes = 0,     // `size` bytes of the value, little-endian; fewer than its type has if it was cut
  string = 1,    // a TailSpan of text, without a terminator
  stack = 2,     // a TailSpan of 8-byte words (code_word.h), innermost first: the site, then its callers
  elements = 3,  // a TailSpan of the elements of an array whose type does not know its length
  packed = 4,    // a TailSpan of a value with its containers' contents: see TypeKind::guarded
};

// A place in a record's fixed part. Its bytes hold anything when the value is missing.
struct Slot {
  Encoding encoding = Encoding::bytes;
  uint16_t offset = 0;
  uint16_t size = 0;  // for a string or a stack, the most that its tail can take
  // Where the record has this value's ValueStatus. Without it, every record has `status`.
  std::optional<uint16_t> status_offset;
  ValueStatus status = ValueStatus::present;

  friend bool operator==(const Slot&, const Slot&) = default;
};

// The text behind a `char *` or a string object inside a collected struct or array.
struct InnerString {
  uint32_t value_offset = 0;
  Slot slot;

  friend bool operator==(const InnerString&, const InnerString&) = default;
};

struct BitRange {
  uint32_t offset = 0;
  uint32_t size = 0;

  friend bool operator==(const BitRange&, const BitRange&) = default;
};

struct Field {
  std::string name;  // the expression as typed; for $args, $locals and $regs, each variable's name
  TypeRef type;      // never null; void for a stack and for a value that is not in scope
  Slot slot;
  std::vector<InnerString> inner_strings;
  std::vector<BitRange> optimised_out;  // parts of a struct that the compiler did not keep
  bool is_duration = false;             // nanoseconds
};

enum class SchemaKind : uint8_t {
  probe_event = 0,
  kernel_event = 1,
  system_call = 2,
  sample = 3,
  span_begin = 4,
  span_end = 5,
  call = 6,  // a finished one, with its duration
  failure = 7,
  mark = 8,  // something that happened to the recording itself
};

// Where in the thread the bytes of a slot were. The slot may be a field's, or serve this alone.
struct Origin {
  enum class Kind : uint8_t {
    memory = 0,            // at `number`, plus the address in `base`
    general_register = 1,  // the low bytes of Register `number`
    vector_register = 2,   // the xmm registers, taken together, from byte `number`
  };

  Kind kind = Kind::memory;
  Slot slot;
  uint64_t number = 0;
  std::optional<Slot> base;
  bool ends_with_nul = false;  // a string whose terminator the slot leaves out
};

struct LoadedFile {
  std::string path;
  RuntimeAddress begin;
  RuntimeAddress end;
  uint64_t bias = 0;
};

// What a debugger needs to find a record's values where the debug information says they are.
struct Scene {
  RuntimeAddress site;  // for a return probe, the function's entry
  LoadedFile executable;
  LoadedFile module;  // of the site
  std::vector<Origin> origins;
  std::vector<uint32_t> variables;  // the fields that are plain variables, or parts of them, and have origins
};

// The last field of a span's two records, which pairs them: an address that no other open span has.
// Above it are the low bits of a count of the gaps in the thread's events.
constexpr const char* kSpanField = "$span";
constexpr unsigned kSpanLossShift = 48;

// One kind of record: the events of a probe at some of its sites, or the keys of an aggregation.
struct Schema {
  uint32_t id = 0;
  uint32_t probe = 0;       // 0 unless it is a probe's
  std::string function;     // where it is recorded, to tell the sites of a wildcard apart
  uint16_t fixed_size = 0;  // the header and the slots, padded
  std::vector<Field> fields;
  SchemaKind kind = SchemaKind::probe_event;
  std::string name;            // of the kernel event, the system call or the USDT site
  std::optional<Scene> scene;  // of a user probe's events that go to a file
  // Of a site of <weft/trace.h>, whose `name` is CATEGORY:NAME.
  std::string file;
  uint32_t line = 0;
  std::optional<std::string> format;  // printf's, for the fields in their order
  // Of a trigger's mark. A hit counts once, so the mark is its event only if the probe collects nothing.
  bool follows_event = false;
  // Its events end the span `name`, whose length is their last `$duration`.
  enum class Ends : uint8_t { nothing = 0, span_of_thread = 1, span_with_key = 2 } ends = Ends::nothing;
};

enum class AggregateKind : uint8_t { count = 0, sum = 1, min = 2, max = 3, hist = 4, avg = 5, quantiles = 6 };

constexpr RowKind row_kind_of(AggregateKind kind) {
  return kind == AggregateKind::hist        ? RowKind::histogram
         : kind == AggregateKind::quantiles ? RowKind::quantiles
         : kind == AggregateKind::avg       ? RowKind::wide_total
                                            : RowKind::total;
}

enum class SpanTally : uint8_t { none, ended, abandoned, without_begin };

enum class NumberKind : uint8_t { signed_integer = 0, unsigned_integer = 1, floating = 2 };

// One aggregating action, as compiled for some of its probe's sites.
struct Aggregation {
  uint32_t schema = 0;  // of its keys, and its own identity; without `by`, a schema with no fields
  uint32_t probe = 0;
  uint32_t action = 0;  // its place among the probe's actions: aggregations that share it are one table
  AggregateKind kind = AggregateKind::count;
  std::string expression;                          // as typed; empty for `count`
  NumberKind number = NumberKind::signed_integer;  // floating: the bits of a double
  bool is_duration = false;
  bool has_sum = false;  // for `hist`: the rows of format 1 have none
  // It counts for the span that `expression` names. No file has such a one: it becomes a table.
  SpanTally tally = SpanTally::none;
};

}  // namespace weft::trace
