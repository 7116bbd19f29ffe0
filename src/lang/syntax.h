// The syntax tree of a probe's condition and actions.
#pragma once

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
    index,
    cast,
    size_of_type,
    size_of,
    str,
    function,  // `text` is its name
    method,    // the same. The object is the first operand
    slice,
    is,  // `text` is the variant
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
  enum class Kind : uint8_t { collect, aggregate, set, stop, snapshot };

  Kind kind = Kind::collect;
  Span span;
  trace::AggregateKind aggregate = trace::AggregateKind::count;
  std::string variable;
  std::optional<Expression> value;  // that is aggregated or assigned
  std::vector<Expression> list;     // what is collected, or the keys
};

struct ProbeBody {
  Source source;
  size_t start = 0;  // where the location ends
  bool at_return = false;
  bool at_unwind = false;  // besides
  std::optional<Expression> condition;
  std::vector<Action> actions;
  std::vector<std::pair<std::string, Span>> dollar_names;  // all that are read
  // `(a) - b` is a cast if `a` is a type, which only a site can tell. These are the names in such places.
  std::set<std::string> ambiguous_names;
};

// Reads `source` from `start`, and takes the ambiguous names among `type_names` for types.
Result<ProbeBody> parse_body(const Source& source, size_t start, bool at_return,
                             const std::set<std::string>& type_names);

}  // namespace weft::lang
