// The syntax tree of a probe's condition and actions.
#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "lang/source.h"
#include "trace/schema.h"

namespace weft::lang {

struct Number {
  trace::TypeRef type;
  uint64_t bits = 0;
  bool is_duration = false;
};

struct TypeName {
  trace::TypeRef builtin;  // if keywords spell it
  std::string name;        // otherwise: "struct order", "ns::Book"
  size_t pointers = 0;
  Span span;
};

struct Expression {
  enum class Kind : uint8_t {
    number,
    string,  // `text` holds its bytes
    name,
    dollar,  // `text` is the name without its $
    at_entry,
    unary,  // `text` is the operator
    binary,
    conditional,
    member,  // `text` is the member's name
    pointer_member,
    index,  // only a map has more than one subscript
    cast,
    size_of_type,
    size_of,
    str,
    function,  // `text` is its name
    method,    // the same. The object is the first operand
    slice,
    is,      // `text` is the variant
    within,  // `text` is the function
  };

  Kind kind = Kind::number;
  Span span;
  Span focus;  // the operator or the name that a message points to
  std::string text;
  Number number;
  TypeName type;
  std::vector<Expression> operands;
  size_t height = 1;
};

struct Action {
  enum class Kind : uint8_t { collect, aggregate, set, stop, snapshot, remove, begin, end, print };

  Kind kind = Kind::collect;
  Span span;
  trace::AggregateKind aggregate = trace::AggregateKind::count;
  std::string name;  // of the variable or the span; for `print`, its format as trace::Schema has it
  Span target;       // the variable with its keys, or the span's name
  std::string sign;  // of `set`
  std::optional<Expression> value;  // that is aggregated or assigned
  std::vector<Expression> list;     // what is collected or printed, or the keys
};

// Where a probe runs, and so where its variables are.
enum class Realm : uint8_t { process, kernel, watch };

// What the location says about the rest of the probe.
struct Setting {
  Realm realm = Realm::process;
  bool at_return = false;
  bool at_unwind = false;      // besides
  bool has_result = false;     // at a return, and at a system call's exit
  bool records_spans = false;  // an `end` makes an event, also without `collect`
};

struct ProbeBody : Setting {
  Source source;
  size_t start = 0;  // where the location ends
  std::optional<Expression> condition;
  std::vector<Action> actions;
  std::vector<std::pair<std::string, Span>> dollar_names;  // all that are read
  // `(a) - b` is a cast if `a` is a type, which only a site can tell. These are the names in such places.
  std::set<std::string> ambiguous_names;
  std::set<std::string> enclosing_functions;  // that `within` names

  [[nodiscard]] bool has(Action::Kind kind) const {
    return std::ranges::find(actions, kind, &Action::kind) != actions.end();
  }
  // Calls `visit` for each expression, and for each part of one.
  void for_each_expression(const std::function<void(const Expression&)>& visit) const;
};

// Reads `source` from `start`, and takes the ambiguous names among `type_names` for types.
Result<ProbeBody> parse_body(const Source& source, size_t start, Setting setting,
                             const std::set<std::string>& type_names);

}  // namespace weft::lang
