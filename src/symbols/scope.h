// The names that an expression can use at one site.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "symbols/location.h"
#include "symbols/module.h"
#include "symbols/type_file.h"

namespace weft::symbols {

// A caller that is not the function at the return address.
struct KnownCaller {
  std::optional<RuntimeAddress> return_address;  // without it, it is the caller at every hit
  std::optional<uint64_t> word;                  // see trace/code_word.h; without it, nobody knows the caller
  std::string function;
};

class Scope {
 public:
  virtual ~Scope() = default;

  [[nodiscard]] virtual bool has_debug_information() const = 0;
  [[nodiscard]] virtual bool has_types() const { return has_debug_information(); }
  // Why none of the site's debug information can be used, though there is some.
  [[nodiscard]] virtual std::optional<Error> unreadable_debug_information() const { return std::nullopt; }

  // Innermost first: locals, parameters, members of `this`, the file's globals, enumerators and functions,
  // the module's, then the other images'. The name may be qualified with `::`.
  [[nodiscard]] virtual std::optional<Variable> find_variable(std::string_view name) const = 0;
  // "struct order", "order_t", "ns::Book". Null if there is none.
  [[nodiscard]] virtual trace::TypeRef find_type(std::string_view name) const = 0;
  [[nodiscard]] virtual std::vector<Variable> parameters() const = 0;
  [[nodiscard]] virtual std::vector<Variable> locals() const = 0;

  // $argN. At a real function's entry, the ABI's Nth integer argument, as a long; in an inlined copy or a
  // clone with debug information, the Nth parameter; at a USDT site, its own; elsewhere, the register.
  [[nodiscard]] virtual std::optional<Variable> argument(unsigned index) const = 0;
  // $args: the parameters; a USDT's arguments, or without debug information the six registers, as $argN.
  [[nodiscard]] virtual std::vector<Variable> arguments() const = 0;
  // Where the result is once the site's function returns. Without debug information, rax as a long.
  // A function that returns nothing has none.
  [[nodiscard]] virtual std::optional<Variable> return_value() const = 0;
  [[nodiscard]] virtual std::optional<Variable> errno_variable() const = 0;

  // The address at which the real function's return address is stored. Null without unwind information.
  [[nodiscard]] virtual TermRef return_address_slot() const = 0;
  // The entry of the real function that holds the site, also for a site in its `.cold` part.
  [[nodiscard]] virtual std::optional<FileAddress> function_entry() const = 0;

  // Where one place serves several sites: it is this one's hit only if the term is not 0. Else null.
  [[nodiscard]] virtual TermRef selector() const { return nullptr; }
  // return_value() is at hand, though the site is no return.
  [[nodiscard]] virtual bool has_result() const { return false; }

  // The site as the first word of a stack.
  [[nodiscard]] virtual uint64_t code_word(RuntimeAddress site) const { return site.value; }
  [[nodiscard]] virtual std::vector<KnownCaller> known_callers() const { return {}; }
  // All code whose innermost function has that name, sorted. Nothing if there is no such function.
  [[nodiscard]] virtual std::optional<std::vector<RuntimeRange>> code_of(std::string_view function) const = 0;

  // For messages.
  [[nodiscard]] virtual std::string package() const { return ""; }
  [[nodiscard]] virtual std::vector<std::string> nearest_variable_names(std::string_view name) const = 0;
  [[nodiscard]] virtual std::vector<uint32_t> nearest_lines_with(std::string_view variable) const = 0;
};

enum class Availability : uint8_t { none, part, whole };
Availability availability_of(const Variable& variable);

// `process` holds all images of the process, for the globals of other modules. It outlives the scope.
std::unique_ptr<Scope> scope_at(const Image& image, const CodeSite& site, std::span<const Image> process,
                                const TypeFiles& type_files = {});

}  // namespace weft::symbols
