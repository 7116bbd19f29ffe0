#include "features/stacks/globals.h"

#include <rapidjson/document.h>

#include <algorithm>

#include "lang/interpreter.h"
#include "outputs/spelling.h"
#include "outputs/values.h"

namespace weft::thread_stacks {
namespace {

bool needs_site(const ir::Instruction& it) {
  using ir::Op;
  const auto builtin = static_cast<ir::Builtin>(it.index);
  const bool is_known =
      builtin == ir::Builtin::pid || builtin == ir::Builtin::tid || builtin == ir::Builtin::zeros;
  return it.a.kind == ir::Operand::Kind::reg || it.b.kind == ir::Operand::Kind::reg ||
         it.op == Op::read_vector || it.op == Op::put_stack || (it.op == Op::read_builtin && !is_known);
}

// Pages are read once, so that the parts of a value are of one moment as far as can be.
class Pages {
 public:
  // No process can map this.
  static constexpr uint64_t kZeros = uint64_t{1} << 62;

  explicit Pages(const process::Memory& memory) : memory_(memory) {}

  std::optional<uint8_t> byte_at(uint64_t address) {
    if (address - kZeros < symbols::kZerosSize) return 0;
    const auto [page, is_new] = pages_.try_emplace(address / kPageSize, kPageSize);
    if (is_new) page->second.resize(memory_.read_some(RuntimeAddress(page->first * kPageSize), page->second));
    return read_at<uint8_t>(page->second, address % kPageSize);
  }

 private:
  const process::Memory& memory_;
  std::map<uint64_t, Bytes> pages_;
};

CollectedValue shown(const analysis::FieldValue& field) {
  const analysis::SymbolNames none;
  CollectedValue result;
  outputs::append_text_value(result.text, field, {none});
  if (field.slot().is_missing()) {
    result.missing = outputs::name_of(field.slot().status);
    return result;
  }
  outputs::JsonWriter json;
  result.is_cut = outputs::write_json_value(json, field, {none});
  rapidjson::Document value;
  value.Parse<rapidjson::kParseFullPrecisionFlag>(json.take().c_str());
  result.value = value.IsString()   ? trace::Cell(std::string(value.GetString(), value.GetStringLength()))
                 : value.IsBool()   ? trace::Cell(value.GetBool())
                 : value.IsInt64()  ? trace::Cell(value.GetInt64())
                 : value.IsUint64() ? trace::Cell(value.GetUint64())
                 : value.IsDouble() && field.field().type->kind == trace::TypeKind::floating
                     ? trace::Cell(value.GetDouble())
                 : value.IsNull() ? trace::Cell()
                                  : trace::Cell(result.text);
  return result;
}

}  // namespace

Result<Globals> Globals::compile(const Request& request, threads::LiveCode& code) {
  Globals globals;
  if (request.expressions.empty()) return globals;
  if (!code.images()) return code.images().error();
  std::vector<symbols::Image> images;
  for (const stacks::LoadedImage& it : *code.images()) images.push_back(it.image);
  const symbols::Image& executable = images.front();
  const symbols::CodeSite site{.kind = symbols::CodeSite::Kind::instruction,
                               .address = executable.module->entry_point()};
  const std::unique_ptr<symbols::Scope> scope =
      symbols::scope_at(executable, site, images, request.type_files);
  const lang::SiteContext place{.scope = scope.get(),
                                .site = &site,
                                .address = executable.bias.to_runtime(site.address),
                                .is_global = executable.module->has_debug_information()};
  for (const std::string& expression : request.expressions) {
    const lang::Probe probe = WEFT_TRY(lang::parse_probe("stacks { collect " + expression + " }"));
    lang::Compiler compiler = WEFT_TRY(lang::Compiler::create({probe}, 0, 0));
    lang::CompiledProbe compiled = WEFT_TRY(compiler.compile(1, {&place, 1}));
    if (probe.needs.symbols || expression.find("$rip") != std::string::npos ||
        compiled.new_schemas.size() != 1 || compiled.new_schemas[0].fields.size() != 1 ||
        std::ranges::any_of(compiled.sites[0].program.instructions, needs_site))
      return error("stacks.not_global", {{"expression", expression}});
    globals.compiled_.push_back(std::move(compiled));
  }
  return globals;
}

bool Globals::has_thread_locals() const {
  return std::ranges::any_of(compiled_, [](const lang::CompiledProbe& it) {
    return std::ranges::count(it.sites[0].program.instructions, ir::Op::read_thread_pointer,
                              &ir::Instruction::op) != 0;
  });
}

std::vector<CollectedValue> Globals::read(const threads::Look& look, const process::Memory& memory) const {
  Pages pages(memory);
  ir::Machine machine{
      .thread_pointer = look.thread_pointer != 0 ? look.thread_pointer : std::nullopt,
      .read_byte = [&](uint64_t address) { return pages.byte_at(address); },
      .builtins = {
          {ir::Builtin::pid, look.pid}, {ir::Builtin::tid, look.tid}, {ir::Builtin::zeros, Pages::kZeros}}};
  std::vector<CollectedValue> values;
  for (const lang::CompiledProbe& it : compiled_) {
    const ir::Effects effects = ir::interpret(it.sites[0].program, machine);
    values.push_back(shown({it.new_schemas[0].fields[0], effects.events.at(0)}));
  }
  return values;
}

}  // namespace weft::thread_stacks
