// An object file that only lends its types, to a target that has no debug information.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "error/result.h"
#include "symbols/location.h"

namespace weft::symbols {

class TypeFile {
 public:
  static Result<std::shared_ptr<TypeFile>> open(const std::string& path);

  // As Scope::find_type.
  [[nodiscard]] trace::TypeRef find_type(std::string_view name) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

using TypeFiles = std::vector<std::shared_ptr<TypeFile>>;

}  // namespace weft::symbols
