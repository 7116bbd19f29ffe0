// Compiles probes for a FakeScope, runs them in the interpreter, and reads their records.
#pragma once

#include <gtest/gtest.h>

#include <bit>
#include <string>
#include <vector>

#include "error/catalogue.h"
#include "lang/compiler.h"
#include "lang/fake_scope.h"
#include "lang/interpreter.h"

namespace weft::testing {

using Strings = std::vector<std::string>;

class FakeSite : public ::testing::Test {
 protected:
  static constexpr uint64_t kSiteAddress = 0x401000;

  uint32_t most_variables = 2;

  FakeSite() {
    machine.read_byte = [this](uint64_t address) -> std::optional<uint8_t> {
      const auto found = memory.find(address);
      return found == memory.end() ? std::nullopt : std::optional(found->second);
    };
  }

  uint64_t& reg(Register name) { return machine.registers[static_cast<size_t>(name)]; }

  // Unreadable memory follows each object.
  uint64_t store(ByteView bytes) {
    const uint64_t address = memory.empty() ? 0x10000 : round_up(memory.rbegin()->first + 2, 64);
    for (size_t place = 0; place < bytes.size(); place++) memory[address + place] = bytes[place];
    return address;
  }
  uint64_t store_text(const std::string& text) { return store(as_bytes({text.c_str(), text.size() + 1})); }

  template <typename T>
  uint64_t add_global(std::string name, const TypeRef& type, const T& value) {
    const uint64_t address = store(bytes_of(value));
    scope.global_list.push_back(in_memory(std::move(name), type, address));
    return address;
  }

  static Result<lang::Compiler> compiler_for(const std::string& text, uint32_t variable_count = 2) {
    lang::Probe probe = WEFT_TRY(lang::parse_probe(text));
    return lang::Compiler::create({std::move(probe)}, 3, variable_count);
  }

  Result<lang::CompiledProbe> try_compile(const std::string& text) {
    lang::Compiler compiler = WEFT_TRY(compiler_for(text, most_variables));
    const lang::SiteContext place{&scope, &site, RuntimeAddress(kSiteAddress), entry_scope};
    compiler.find_types({{1, {&place, 1}}});
    return compiler.compile(1, {&place, 1});
  }

  lang::CompiledProbe compile(const std::string& text) {
    Result<lang::CompiledProbe> compiled = try_compile(text);
    if (compiled) return *compiled;
    ADD_FAILURE() << text << ": " << message_of(compiled.error());
    return {.sites = {{}}};
  }

  ir::Effects run(const std::string& text) { return ir::interpret(compile(text).sites[0].program, machine); }

  // "name=value" for each field of the probe's one event.
  Strings event_of(const lang::CompiledProbe& compiled, size_t place = 0) {
    const ir::Effects effects = ir::interpret(compiled.sites[place].program, machine);
    if (effects.events.size() != 1) return {"no event"};
    const Bytes& record = effects.events[0];
    const uint32_t id = read_at<RecordHeader>(record, 0)->schema;
    Strings values;
    for (const trace::Field& field :
         std::ranges::find(compiled.new_schemas, id, &trace::Schema::id)->fields) {
      values.push_back(field.name + "=" + show(record, field.slot, *field.type));
      for (const trace::InnerString& inner : field.inner_strings)
        values.back() +=
            " +" + std::to_string(inner.value_offset) + ":" + show(record, inner.slot, *field.type);
    }
    return values;
  }

  std::string value_of(const std::string& expression) {
    const std::string shown = event_of(compile("f { collect " + expression + " }")).front();
    return shown.substr(std::min(shown.size(), expression.size() + 1));
  }

  // The error's name, and the text above its caret.
  std::string refusal_of(const std::string& text) {
    const Result<lang::CompiledProbe> compiled = try_compile(text);
    if (compiled) return "accepted";
    const auto& at = std::get<Excerpt>(*compiled.error().find("at"));
    EXPECT_NE(find_in_catalogue(compiled.error().name), nullptr);
    return compiled.error().name + " " + at.text.substr(at.offset, at.length);
  }

  std::string message_for(const std::string& text) {
    const Result<lang::CompiledProbe> compiled = try_compile(text);
    return compiled ? "accepted" : message_of(compiled.error());
  }

  static std::string show(ByteView record, const trace::Slot& slot, const trace::Type& type) {
    constexpr const char* kMissing[] = {"",
                                        "",
                                        "unreadable",
                                        "division by zero",
                                        "optimised out",
                                        "entry not seen",
                                        "tail call",
                                        "not in scope",
                                        "unsupported"};
    const uint8_t status =
        slot.status_offset ? record[*slot.status_offset] : static_cast<uint8_t>(slot.status);
    if (status > 1) return std::string("<") + kMissing[status] + ">";
    const TailSpan span = slot.encoding == trace::Encoding::bytes ? TailSpan{slot.offset, slot.size}
                                                                  : *read_at<TailSpan>(record, slot.offset);
    const ByteView bytes = record.subspan(span.offset, span.size);
    return (slot.encoding == trace::Encoding::string ? '"' + std::string(as_text(bytes)) + '"'
                                                     : show(bytes, type)) +
           (status == 1 ? "..." : "");
  }

  // Whatever is no number is a list of 32-bit words.
  static std::string show(ByteView bytes, const trace::Type& type) {
    using trace::TypeKind;
    if (type.kind == TypeKind::array && type.element->kind == TypeKind::character)
      return '"' + std::string(ByteReader(bytes).c_string()) + '"';
    if (type.kind == TypeKind::void_type || type.kind == TypeKind::structure ||
        type.kind == TypeKind::array || type.size > 8) {
      std::string words;
      for (ByteReader reader(bytes); reader.remaining() != 0;)
        words += " " + std::to_string(reader.read<int32_t>());
      return "{" + words + " }";
    }
    if (type.kind == TypeKind::floating)
      return std::to_string(type.size == 4 ? *read_at<float>(bytes, 0) : *read_at<double>(bytes, 0));
    uint64_t bits = type.is_signed && bytes.back() >= 0x80 ? UINT64_MAX : 0;
    std::memcpy(&bits, bytes.data(), bytes.size());
    return type.is_signed ? std::to_string(static_cast<int64_t>(bits)) : std::to_string(bits);
  }

  FakeScope scope;
  const symbols::Scope* entry_scope = nullptr;
  symbols::CodeSite site{.function = "f"};
  ir::Machine machine;
  std::map<uint64_t, uint8_t> memory;
};

}  // namespace weft::testing
