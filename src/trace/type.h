// The types of the target's values, with typedefs and qualifiers folded into the name.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace weft::trace {

struct Type;
using TypeRef = std::shared_ptr<const Type>;

// The numbers are stored in trace files.
enum class TypeKind : uint8_t {
  void_type = 0,
  boolean = 1,
  character = 2,  // one byte; arrays of it and pointers to it are strings
  integer = 3,
  floating = 4,
  enumeration = 5,
  pointer = 6,
  reference = 7,
  array = 8,
  structure = 9,  // classes too
  union_type = 10,
  function = 11,
  code_address = 12,  // a return address, shown as the name of its function
  unsupported = 13,   // its description has something that weft does not understand
  // A Rust enum with data. Each named member is a variant, and the one without a name is the tag. The
  // enumerators give the tag's value for each variant; a variant that has none stands for all other values.
  variant = 14,

  // These describe Encoding::packed. A part of any other kind takes its `size` there.
  guarded = 15,  // a ValueStatus, and if that is `present`, the `element`
  text = 16,     // two bytes of length, a byte that is 1 if it was cut, and the text
  list = 17,     // eight bytes for the true size, two for the count that follows, and each `element`
  fields = 18,   // each member. If the type is incomplete, further ones were left out
  tuple = 19,    // each member, without a name
  choice = 20,   // a byte that selects a member, and that member. Its name may be empty, and its type void
  omitted = 21,  // nothing: there was no room for it
};

// How a value is shown, beyond its kind. These numbers are stored too.
enum class Style : uint8_t {
  plain = 0,
  duration = 1,    // nanoseconds
  hex = 2,         // an integer
  bytes = 3,       // an array of them, as hexadecimal digits
  ip_address = 4,  // 4 or 16 bytes, in the network's order
  entry = 5,       // a tuple of a key and its value
  type_name = 6,   // a string that is a mangled type
};

struct Member {
  std::string name;  // empty for an anonymous struct or union; for a base class, that class's name
  TypeRef type;
  uint64_t bit_offset = 0;
  uint32_t bit_size = 0;  // nonzero for a bit-field
  bool is_base = false;
  // Set for a virtual base, in place of bit_offset: its offset is stored this many bytes before the
  // address that the object's vtable pointer holds.
  uint64_t virtual_base_slot = 0;
};

struct Enumerator {
  std::string name;
  int64_t value = 0;
};

struct Type {
  TypeKind kind = TypeKind::void_type;
  std::string name;  // as the source spells it: "size_t", "const struct order *"
  uint64_t size = 0;
  bool is_signed = false;
  bool is_incomplete = false;  // a struct that is only declared, or an array of unknown length
  // libstdc++'s or libc++'s string, or Rust's &str: shown and compared as its text.
  enum class Text : uint8_t { none = 0, pointer_then_length = 1, libcxx_string = 2 } text = Text::none;
  TypeRef element;     // array
  uint64_t count = 0;  // array
  std::vector<Member> members;
  std::vector<Enumerator> enumerators;
  // Pointers and references. It is looked up on demand, because the graph behind a pointer can be the
  // whole program's. A trace file does not keep it, and then it is empty.
  std::function<TypeRef()> pointee;
  Style style = Style::plain;

  // Only expressions need these, so a trace file does not keep them either.
  int64_t first_index = 0;  // array
  // Of an array whose first subscript varies fastest: how many of the nested arrays are its dimensions.
  uint32_t column_major_rank = 0;
  std::vector<std::string> static_names;  // qualified, of a class's static members and enumerators
  std::string class_name;                 // qualified, whatever typedef `name` is
  uint64_t stated_alignment = 0;
  // Of a template, by position. Null for a value, and past the last.
  std::function<TypeRef(size_t)> template_argument;
};

// C's own types, as on x86-64.
TypeRef void_type();
TypeRef bool_type();
TypeRef char_type();
TypeRef integer_type(uint64_t size, bool is_signed);
TypeRef floating_type(uint64_t size);
TypeRef code_address_type();
TypeRef pointer_to(const TypeRef& pointee);
TypeRef array_of(const TypeRef& element, uint64_t count);
// With `rank` dimensions, whose lengths the type does not know.
TypeRef unsized_array_of(const TypeRef& element, size_t rank, int64_t first_index);

TypeRef styled(const TypeRef& type, Style style);

// Null for an enum of one variant.
const Member* tag_of(const Type& variant_type);
// Null for the variant that stands for all other values.
const Enumerator* tag_value_of(const Type& variant_type, const Member& variant);

}  // namespace weft::trace
