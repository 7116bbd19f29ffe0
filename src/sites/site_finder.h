// Chooses the sites of a line or of a function, so that one run or one call in the source is one hit,
// whatever the compiler has made of it. Where that cannot be known, the sites carry a doubt.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "patch/module_code.h"

namespace weft::sites {

class CodeCache;
class LineSearch;

class SiteFinder {
 public:
  explicit SiteFinder(std::shared_ptr<patch::ModuleCode> code);
  SiteFinder(SiteFinder&& other) noexcept;
  ~SiteFinder();

  // Fails if there are none.
  Result<std::vector<symbols::CodeSite>> find_line(std::string_view file_tail, uint32_t line);
  // Those of every line of the file, in the order of paths and lines.
  Result<std::vector<symbols::CodeSite>> find_all_lines(std::string_view file_tail);

  // Of an inlined copy, `named` gives one site, which is good only for saying that there is such a copy.
  enum class Inlined : uint8_t { counted, named };
  // `*` and `?` are wildcards unless `literal`.
  std::vector<symbols::CodeSite> find_functions(std::string_view pattern, bool literal, Inlined inlined);
  // By the name MODULE+0xADDRESS. With wildcards, of the functions that have no other.
  Result<std::vector<symbols::CodeSite>> find_by_address(std::string_view name, bool literal);

 private:
  std::unique_ptr<CodeCache> cache_;
  std::unique_ptr<LineSearch> lines_;
};

// Whether another IFUNC may choose the same copy of a function as `resolver`, as memmove does memcpy's.
std::optional<Error> doubt_of_shared_copy(patch::ModuleCode& code, const symbols::CodeSite& resolver,
                                          FileAddress copy);

// Whether one of `callers` leaves by a jump to the function at `entry`, and so is not its $caller.
std::optional<Error> doubt_of_tail_call(patch::ModuleCode& code, const symbols::CodeSite& entry,
                                        std::span<const std::string> callers);

}  // namespace weft::sites
