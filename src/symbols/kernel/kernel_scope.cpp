#include "symbols/kernel/kernel_scope.h"

#include <sys/user.h>

#include <algorithm>

#include "base/names.h"
#include "symbols/function_names.h"
#include "symbols/terms.h"

namespace weft::symbols {
namespace {

constexpr uint64_t kFirstKernelAddress = uint64_t{1} << 63;
// The kernel has no floats, so the ABI comes down to sizes.
constexpr uint64_t kLargestInRegisters = 16;

size_t words_of(const trace::Type& type) { return round_up(type.size, 8) / 8; }

Pieces in_registers(std::span<const Register> registers, uint64_t size) {
  Pieces pieces;
  for (uint64_t offset = 0; offset < size; offset += 8) {
    pieces.push_back({Piece::Kind::value, 8 * std::min<uint64_t>(size - offset, 8),
                      terms::general_register(registers[offset / 8])});
  }
  return pieces.empty() ? optimised_out(0) : pieces;
}

std::string numbered(size_t index) { return "$arg" + std::to_string(index); }

std::vector<Variable> place_parameters(const Prototype& prototype, std::span<const Register> registers) {
  if (prototype.result->size > kLargestInRegisters) registers = registers.subspan(1);
  std::vector<Variable> variables;
  uint64_t stack_offset = 8;
  for (const auto& [name, type] : prototype.parameters) {
    Variable variable{name.empty() ? numbered(variables.size()) : name, type};
    if (type->size <= kLargestInRegisters && words_of(*type) <= registers.size()) {
      variable.pieces = in_registers(registers, type->size);
      registers = registers.subspan(words_of(*type));
    } else {
      variable.pieces =
          in_memory(terms::plus(terms::general_register(Register::rsp), stack_offset), 8 * type->size);
      stack_offset += 8 * words_of(*type);
    }
    variables.push_back(std::move(variable));
  }
  return variables;
}

constexpr uint64_t kUserCodeSegment = 0x33;

// Of a system call. The kernel's pt_regs begins as user_regs_struct does.
TermRef saved_register(size_t offset, uint64_t width) {
  return terms::load(terms::plus(terms::general_register(kTracepointRegisters[0]), offset), width);
}

class KernelScope : public Scope {
 public:
  KernelScope(Kernel& kernel, const KernelSite& site)
      : kernel_(kernel),
        types_(kernel.types_of(site.module)),
        site_(site),
        prototype_(prototype_at(kernel, site)) {
    if (site.system_call) {
      place_system_call(*site.system_call);
      return;
    }
    // BTF does not say where a parameter goes after the entry.
    if (prototype_ && site.offset == 0) {
      parameters_ = site.is_tracepoint ? place_parameters(*prototype_, kTracepointRegisters)
                                       : place_parameters(*prototype_, kArgumentRegisters);
      arguments_ = parameters_;
      return;
    }
    if (site.is_tracepoint) return;
    for (const Register& reg : kArgumentRegisters)
      arguments_.push_back(
          {numbered(arguments_.size()), trace::integer_type(8, true), in_registers({&reg, 1}, 8)});
  }

  [[nodiscard]] bool has_debug_information() const override { return true; }

  [[nodiscard]] std::optional<Variable> find_variable(std::string_view name) const override {
    const auto parameter = std::ranges::find(parameters_, name, &Variable::name);
    if (parameter != parameters_.end()) return *parameter;
    if (const auto alias = std::ranges::find(aliases_, name, &Variable::name); alias != aliases_.end())
      return *alias;
    std::optional<Variable> enumerator = types_.find_enumerator(std::string(name));
    return enumerator ? enumerator : global(std::string(name));
  }

  [[nodiscard]] trace::TypeRef find_type(std::string_view name) const override {
    return types_.find_type(name);
  }
  [[nodiscard]] std::vector<Variable> parameters() const override { return parameters_; }
  [[nodiscard]] std::vector<Variable> locals() const override { return {}; }
  [[nodiscard]] std::vector<Variable> arguments() const override { return arguments_; }

  [[nodiscard]] std::optional<Variable> argument(unsigned index) const override {
    return index < arguments_.size() ? std::optional(arguments_[index]) : std::nullopt;
  }

  [[nodiscard]] std::optional<Variable> return_value() const override {
    if (has_result())
      return Variable{"$retval", trace::integer_type(8, true),
                      in_registers({&kTracepointRegisters[1], 1}, 8)};
    constexpr Register kResultRegisters[] = {Register::rax, Register::rdx};
    const trace::TypeRef type = prototype_ ? prototype_->result : trace::integer_type(8, true);
    if (type->size == 0) return std::nullopt;
    return Variable{"$retval", type,
                    type->size <= kLargestInRegisters
                        ? in_registers(kResultRegisters, type->size)
                        : in_memory(terms::general_register(Register::rax), 8 * type->size)};
  }

  [[nodiscard]] bool has_result() const override { return site_.system_call && site_.system_call->is_exit; }

  // A 32-bit program's calls have other numbers.
  [[nodiscard]] TermRef selector() const override {
    if (!site_.system_call) return nullptr;
    const auto is = [](TermRef term, uint64_t wanted) {
      return terms::binary(Term::Kind::equal, std::move(term), terms::constant(wanted));
    };
    const TermRef number = has_result()
                               ? saved_register(offsetof(user_regs_struct, orig_rax), 4)
                               : terms::extend(terms::general_register(kTracepointRegisters[1]), 4, false);
    return terms::select(is(number, site_.system_call->number),
                         is(saved_register(offsetof(user_regs_struct, cs), 2), kUserCodeSegment),
                         terms::constant(0));
  }

  [[nodiscard]] std::optional<Variable> errno_variable() const override { return std::nullopt; }

  [[nodiscard]] TermRef return_address_slot() const override {
    return site_.is_tracepoint || site_.offset != 0 ? nullptr : terms::general_register(Register::rsp);
  }

  [[nodiscard]] std::optional<FileAddress> function_entry() const override { return std::nullopt; }

  [[nodiscard]] std::optional<std::vector<RuntimeRange>> code_of(std::string_view function) const override {
    std::vector<RuntimeRange> code;
    for (const KernelSymbol& symbol : kernel_.symbols()) {
      if (!symbol.is_code || symbol.address == 0 || !symbol.name.starts_with(function)) continue;
      if (symbol.name != function && without_compiler_suffix(symbol.name) != function) continue;
      const RuntimeAddress begin(symbol.address);
      code.push_back({begin, begin + kernel_.size_of(symbol)});
    }
    return code.empty() ? std::nullopt : std::optional(std::move(code));
  }

  [[nodiscard]] std::vector<std::string> nearest_variable_names(std::string_view name) const override {
    NearestNames nearest(name);
    for (const Variable& parameter : parameters_) nearest.consider(parameter.name);
    return nearest.names();
  }

  [[nodiscard]] std::vector<uint32_t> nearest_lines_with(std::string_view /*variable*/) const override {
    return {};
  }

 private:
  void place_system_call(const KernelSite::SystemCall& call) {
    constexpr std::array kOffsets = {offsetof(user_regs_struct, rdi), offsetof(user_regs_struct, rsi),
                                     offsetof(user_regs_struct, rdx), offsetof(user_regs_struct, r10),
                                     offsetof(user_regs_struct, r8),  offsetof(user_regs_struct, r9)};
    for (const auto& [names, type] : call.arguments) {
      const Pieces pieces =
          in_value(saved_register(kOffsets.at(parameters_.size()), type->size), 8 * type->size);
      parameters_.push_back({names.front(), type, pieces});
      for (const std::string& name : names) aliases_.push_back({name, type, pieces});
    }
    arguments_ = parameters_;
    if (!call.is_exit) return;
    aliases_.push_back(*KernelScope::return_value());
    aliases_.back().name = "ret";
  }

  // BTF has no types for global variables, so only their addresses can be used.
  [[nodiscard]] std::optional<Variable> global(const std::string& name) const {
    const KernelSymbol* symbol = kernel_.only_symbol(name);
    if (symbol == nullptr || symbol->address < kFirstKernelAddress) return std::nullopt;
    const trace::Type type =
        symbol->is_code ? trace::Type{.kind = trace::TypeKind::function, .name = "void ()", .size = 1}
                        : *trace::void_type();
    return Variable{name,
                    std::make_shared<const trace::Type>(type),
                    {{Piece::Kind::memory, 8, terms::constant(symbol->address)}}};
  }

  Kernel& kernel_;
  Btf& types_;
  KernelSite site_;
  std::optional<Prototype> prototype_;
  std::vector<Variable> parameters_;
  std::vector<Variable> arguments_;
  std::vector<Variable> aliases_;
};

}  // namespace

std::optional<Prototype> prototype_at(Kernel& kernel, const KernelSite& site) {
  if (site.is_ambiguous || site.system_call || !kernel.has_own_types(site.module)) return std::nullopt;
  Btf& types = kernel.types_of(site.module);
  return site.is_tracepoint ? types.tracepoint(site.code.function) : types.function(site.code.function);
}

std::optional<size_t> count_argument_registers(const Prototype& prototype) {
  size_t count = 0;
  for (const Prototype::Parameter& parameter : prototype.parameters) {
    if (parameter.type->size > kLargestInRegisters) return std::nullopt;
    count += words_of(*parameter.type);
  }
  if (count > kArgumentRegisters.size() || prototype.result->size > kLargestInRegisters) return std::nullopt;
  return count;
}

std::unique_ptr<Scope> scope_at(Kernel& kernel, const KernelSite& site) {
  return std::make_unique<KernelScope>(kernel, site);
}

}  // namespace weft::symbols
