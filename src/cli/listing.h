// Prints what `weft list` finds, as aligned text or as JSON Lines.
#pragma once

#include <string>
#include <vector>

#include "outputs/line_output.h"
#include "outputs/table_text.h"
#include "symbols/kernel/kernel_scope.h"
#include "symbols/scope.h"

namespace weft::cli {

struct ListedFunction {
  symbols::CodeSite site;  // an inlined copy's, if there is no real function
  uint64_t size = 0;
  uint64_t inlined_copies = 0;
};

class Listing {
 public:
  explicit Listing(bool json);

  void add_functions(const symbols::Module& module, const std::vector<ListedFunction>& functions);
  void add_usdt_probes(const symbols::Module& module, const std::vector<symbols::UsdtProbe>& probes);
  // `sites` are in order of files and lines.
  void add_lines(const symbols::Module& module, const std::vector<symbols::CodeSite>& sites);
  void add_kernel_functions(const std::vector<symbols::KernelSite>& sites);
  void add_tracepoints(const std::vector<symbols::KernelSite>& sites);
  void add_site(std::string_view module, const symbols::CodeSite& site, const symbols::Scope& scope,
                bool is_return);
  Result<void> finish();

 private:
  using Table = outputs::TextRows;

  void end_json_line();
  void print_section(const std::string& title, Table table);

  bool is_json_;
  outputs::JsonWriter json_;
  bool is_empty_ = true;
  outputs::LineOutput output_;
};

}  // namespace weft::cli
