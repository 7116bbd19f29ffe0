// A probe as it was typed, parsed but not yet bound to any program.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/address.h"
#include "error/result.h"

namespace weft::lang {

struct Location {
  enum class Kind : uint8_t { function, function_return, line, address, usdt, kernel, tracepoint, watch };

  Kind kind = Kind::function;
  std::string text;     // as typed
  std::string module;   // empty if none was named
  std::string name;     // the function, the source file, or the USDT's or tracepoint's name
  bool quoted = false;  // `*` and `?` in the name stand for themselves
  std::string provider;
  std::optional<uint64_t> offset;
  uint32_t line = 0;
  FileAddress address;
  bool in_executable = false;  // libraries are not searched
  bool at_return = false;      // it ends in `:return`, in the kernel or not, or in `:unwind`
  bool at_unwind = false;

  // With the offset, since NAME+0xOFFSET is also how a function is named by its module and address.
  [[nodiscard]] std::string whole_name() const;
  [[nodiscard]] bool runs_in_process() const { return !is_in_kernel() && kind != Kind::watch; }
  [[nodiscard]] bool is_system_call() const { return kind == Kind::tracepoint && provider == "syscalls"; }
  [[nodiscard]] bool is_in_kernel() const { return kind == Kind::kernel || kind == Kind::tracepoint; }
};

// What a recording must provide before it knows the probe's sites.
struct ProbeNeeds {
  bool events = false;
  bool keyed_tables = false;
  bool stacks = false;
  bool symbols = false;       // $stack or $caller
  bool kernel_facts = false;  // $offcpu and its like
  bool thread_names = false;
  // The functions that $caller is compared with, and that `within` names. The probe is compiled anew when
  // their code comes or goes.
  std::vector<std::string> callers;
};

struct ProbeBody;

struct Probe {
  std::string text;
  Location location;
  ProbeNeeds needs;
  std::shared_ptr<const ProbeBody> body;     // the condition and the actions
  std::shared_ptr<const ProbeBody> watched;  // its condition is what a watchpoint watches
  bool is_built_in = false;                  // it has none: a feature gives its sites their work
};

Result<Location> parse_location(std::string_view text);
Result<Probe> parse_probe(std::string_view text);
// For a recording that is kept: each `end` then records its span, whatever else the probe does.
void keep_spans(Probe& probe);
Probe built_in_probe(Location location, ProbeNeeds needs);
// `path` is for messages.
Result<std::vector<Probe>> parse_probe_file(std::string_view content, std::string_view path);

}  // namespace weft::lang
