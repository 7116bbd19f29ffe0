// Builds the programs of programs/ in a folder that lasts for one test, and asks other tools about them.
#pragma once

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>

#include "symbols/line_search.h"
#include "symbols/line_sites.h"
#include "symbols/scope.h"

namespace weft::symbols {

class Workshop {
 public:
  Workshop() {
    folder_ = testing::TempDir() + "weft-symbols-XXXXXX";
    EXPECT_NE(mkdtemp(folder_.data()), nullptr);
  }
  ~Workshop() { std::filesystem::remove_all(folder_); }

  [[nodiscard]] std::string path(const std::string& name = "program") const { return folder_ + "/" + name; }

  // Runs in the folder, and gives the words of the output.
  std::vector<std::string> run(const std::string& command) const {  // NOLINT(modernize-use-nodiscard)
    const std::string whole = fmt::format("cd '{}' && ({}) > output", folder_, command);
    EXPECT_EQ(std::system(whole.c_str()), 0) << command;
    std::ifstream output(path("output"));
    return {std::istream_iterator<std::string>(output), {}};
  }

  // The output's words, read as hexadecimal numbers.
  [[nodiscard]] std::set<uint64_t> addresses(const std::string& command) const {
    std::set<uint64_t> numbers;
    for (const std::string& word : run(command)) numbers.insert(std::stoull(word, nullptr, 16));
    return numbers;
  }

  void build(const std::string& compiler, const std::string& source) const {
    run(fmt::format("{} '{}/{}' -o program", compiler, PROGRAMS_FOLDER, source));
  }

  [[nodiscard]] std::shared_ptr<Module> open(const std::string& name = "program") const {
    auto module = Module::open(name.starts_with('/') ? name : path(name));
    EXPECT_TRUE(module) << name;
    return *module;
  }

 private:
  std::string folder_;
};

// The number of the line that ends in `// line: MARKER`.
inline uint32_t marked_line(const std::string& source, const std::string& marker) {
  std::ifstream text(PROGRAMS_FOLDER "/" + source);
  uint32_t number = 1;
  for (std::string line; std::getline(text, line) && !line.ends_with("// line: " + marker);) number++;
  return number;
}

inline std::set<uint64_t> addresses_of(const std::vector<CodeSite>& sites) {
  std::set<uint64_t> addresses;
  for (const CodeSite& site : sites) addresses.insert(site.address.value);
  return addresses;
}

// One for each row that starts a statement of the line; of all lines for 0.
inline std::vector<CodeSite> statement_sites(const Module& module, std::string_view file, uint32_t line = 0) {
  const Result<std::vector<Statement>> statements = statements_of_file(module, file);
  LineSites line_sites(module.state());
  std::vector<CodeSite> sites;
  for (const Statement& statement : statements ? *statements : std::vector<Statement>()) {
    if (line == 0 || statement.line() == line)
      sites.push_back(line_sites.site_of(*statement.table, *statement.row));
  }
  return sites;
}

inline std::unique_ptr<Scope> scope_of(const std::shared_ptr<Module>& module, const std::string& function) {
  return scope_at({module, {}, true}, module->find_functions(function).at(0), {});
}

constexpr const char* kLibc = "/lib/x86_64-linux-gnu/libc.so.6";

}  // namespace weft::symbols
