// Finds a name in a struct or a class as C++ does.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "error/error.h"
#include "trace/type.h"

namespace weft::trace {

struct FoundMember {
  // Through bases and anonymous members. It ends with the member itself, unless that is a static one.
  std::vector<const Member*> path;
  std::string static_name;  // qualified, of a static member or an enumerator
};

// A class's own member hides those of its bases. More than one result means that the name is ambiguous.
std::vector<FoundMember> find_member(const Type& type, std::string_view name);
std::vector<FoundMember> find_base(const Type& type, std::string_view name);

// `wanted` may leave out namespaces.
bool names_class(std::string_view wanted, std::string_view full);
// The names of the data members, inherited ones too.
std::vector<std::string> member_names(const Type& type);

Error ambiguous_member(const Type& type, std::string_view name, const std::vector<FoundMember>& found);

}  // namespace weft::trace
