// One ELF file with its debug information. Everything is read on first use. Not thread-safe.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/address.h"
#include "base/bytes.h"
#include "base/descriptor.h"
#include "error/result.h"

namespace weft::symbols {

struct Segment {
  FileRange range;  // in memory
  uint64_t file_offset = 0;
  ByteView bytes;  // those that the file holds
  bool executable = false;
  bool writable = false;
};

struct Section {
  std::string name;
  FileRange range;
  ByteView bytes;
  bool executable = false;
};

struct Relocation {
  FileAddress address;
  uint32_t type = 0;  // R_X86_64_*; packed relative ones are unpacked
  std::string_view symbol;
  int64_t addend = 0;
};

// Code that starts at a function symbol or at an unwind entry. Aliases share one.
struct CodeUnit {
  FileRange range;        // a symbol without a size ends at its unwind entry's end, or at the next unit
  std::string_view name;  // as in the symbol table; empty if there is no symbol
};

struct StaticTracepoint;

// A place to probe.
struct CodeSite {
  enum class Kind : uint8_t {
    function_entry,  // of a real function, where the ABI holds unless it is a clone
    inlined_entry,
    instruction,
    usdt,
  };

  Kind kind = Kind::instruction;
  FileAddress address;
  std::string function;  // as the source names it; the innermost one that the site was chosen for
  std::string file;      // empty if unknown
  uint32_t line = 0;
  bool is_ifunc_resolver = false;   // the address is the resolver's, not the function's
  bool has_dropped_result = false;  // only the callers' code tells, so it is not set here
  std::string usdt_name;            // PROVIDER:NAME
  std::string usdt_arguments;
  std::optional<FileAddress> usdt_semaphore;
  // For Scope: which inlined copy or block the site means, and which view of its address.
  uint64_t scope_key = 0;
  std::optional<uint32_t> view;
  // Where only some of the ways through the address are the line's.
  bool is_fall_through_only = false;      // not the jumps to it
  std::optional<uint8_t> condition_code;  // under which the conditional jump there takes the line's way
  bool is_inferred = false;    // the line left no trace on this way, so its variables have no place
  std::optional<Error> doubt;  // why its hits may differ from the source's
  std::shared_ptr<const StaticTracepoint> tracepoint;  // of a site of <weft/trace.h>
};

struct UsdtProbe {
  std::string provider;
  std::string name;
  CodeSite site;
};

// How to find the caller from any address up to the next row's.
struct UnwindRow {
  enum class Base : uint8_t {
    unknown,
    outermost,     // there is no caller
    rsp,           // the frame address is rsp + offset; the return address is just below it
    rbp,           // rbp + offset
    rbx,           // rbx + offset
    rbp_indirect,  // stored at rbp + offset: a frame that realigned its stack
    plt,           // rsp + 8, and 8 more from byte 11 of each 16
    signal_frame,  // rsp points to a ucontext_t
  };

  FileAddress address;
  Base base = Base::unknown;
  int32_t offset = 0;
  // Where the caller's rbp and rbx are saved, from the frame address; 0 if they are unchanged. Under
  // rbp_indirect, the caller's rbp is at rbp itself.
  int16_t saved_rbp = 0;
  int16_t saved_rbx = 0;
};

class Module {
 public:
  // `path` is the name to show. Debug files are looked for under `root`, then under "/".
  static Result<std::shared_ptr<Module>> open(Descriptor file, std::string path, std::string root = "");
  static Result<std::shared_ptr<Module>> open(const std::string& path);
  ~Module();

  [[nodiscard]] const std::string& path() const;
  [[nodiscard]] std::string_view file_name() const;
  [[nodiscard]] std::string_view soname() const;
  [[nodiscard]] std::string_view interpreter() const;  // empty for a static program or a library
  [[nodiscard]] FileAddress entry_point() const;
  [[nodiscard]] bool is_position_independent() const;
  [[nodiscard]] bool has_debug_information() const;
  // The Debian package that it came in, for messages. Empty if there is none.
  [[nodiscard]] const std::string& package() const;
  // From a symbol server, if need be, so that no later question waits for one.
  void fetch_debug_files() const;

  [[nodiscard]] std::span<const Segment> segments() const;
  [[nodiscard]] std::span<const Section> sections() const;  // those that are loaded
  [[nodiscard]] const Section* find_section(std::string_view name) const;
  // From `address` to the end of its segment's bytes; empty if the file has none there.
  [[nodiscard]] ByteView bytes_at(FileAddress address) const;
  // Whoever reads much of the file says so as it goes, and then only the last part stays in weft's memory.
  // Views remain valid.
  void note_read(size_t size) const;
  // Of those that are applied at load time.
  [[nodiscard]] std::optional<Relocation> relocation_at(FileAddress address) const;
  void for_each_relocation(const std::function<void(const Relocation&)>& visit) const;

  // A defined function or object, by its name in the symbol table, without a version.
  [[nodiscard]] std::optional<FileAddress> find_symbol(std::string_view name) const;
  // Sorted, without overlap: a symbol inside another one ends it.
  [[nodiscard]] std::span<const CodeUnit> code_units() const;
  [[nodiscard]] const CodeUnit* code_unit_at(FileAddress address) const;
  // All the code of the function at `entry`: its own unit first, then its `.cold` parts where symbols
  // or debug information name them.
  [[nodiscard]] std::vector<FileRange> function_ranges(FileAddress entry) const;
  // Whether the function at `entry` is of a kind from which the compiler removes a result that no caller
  // uses.
  [[nodiscard]] bool may_drop_result(FileAddress entry) const;
  // Where the unwinder may resume, from the exception tables. Sorted.
  [[nodiscard]] std::span<const FileAddress> landing_pads() const;
  [[nodiscard]] UnwindRow unwind_row_at(FileAddress address) const;
  // The whole module, sorted, with `unknown` rows for gaps and for the end.
  [[nodiscard]] std::vector<UnwindRow> unwind_table() const;

  // Every overload, instantiation, variant, clone and inlined copy, but no `.cold` or `.part` entries, and no
  // address twice for one function. `*` and `?` are wildcards unless `literal`.
  [[nodiscard]] std::vector<CodeSite> find_functions(std::string_view pattern, bool literal = false) const;
  [[nodiscard]] bool has_source_file(std::string_view file_tail) const;
  [[nodiscard]] std::vector<CodeSite> find_usdt(std::string_view provider, std::string_view name) const;
  [[nodiscard]] std::vector<UsdtProbe> usdt_probes() const;
  // A function_entry if a function starts there. Fails outside code.
  [[nodiscard]] Result<CodeSite> site_at(FileAddress address) const;
  // The source names of the functions at an address, innermost inlined one first.
  [[nodiscard]] std::vector<std::string> functions_at(FileAddress address) const;
  [[nodiscard]] std::vector<std::string> nearest_function_names(std::string_view name) const;

  struct State;
  [[nodiscard]] State& state() const { return *state_; }

 private:
  explicit Module(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

// As a probe may name it: by its path, or by the start of its file name or soname.
bool module_matches(const Module& module, std::string_view name);

// A module as one process has loaded it.
struct Image {
  std::shared_ptr<Module> module;
  LoadBias bias;
  bool is_executable = false;
};

}  // namespace weft::symbols
