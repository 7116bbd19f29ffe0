#include "symbols/tracepoint.h"

#include <algorithm>

#include "symbols/module_state.h"
#include "trace/message_format.h"

namespace weft::symbols {
namespace {

constexpr uint32_t kTracepointNote = 1;
constexpr size_t kLongestTracepointText = 8192;
constexpr size_t kMostTracepointValues = 6;

// In the header's order.
trace::TypeRef tracepoint_type(uint32_t code) {
  static const std::array types = {trace::integer_type(4, true),
                                   trace::integer_type(8, true),
                                   trace::char_type(),
                                   trace::integer_type(4, false),
                                   trace::integer_type(8, false),
                                   trace::bool_type(),
                                   trace::floating_type(4),
                                   trace::floating_type(8),
                                   trace::pointer_to(trace::void_type()),
                                   trace::pointer_to(trace::char_type())};
  return types.at(code - 1 < types.size() ? code - 1 : 1);
}

// As the preprocessor does.
std::vector<std::string> split_macro_arguments(std::string_view text) {
  std::vector<std::string> arguments(1);
  int depth = 0;
  char quote = 0;
  for (size_t at = 0; at < text.size(); at++) {
    const char next = text[at];
    if (quote == 0 && depth == 0 && next == ',') {
      arguments.emplace_back();
      continue;
    }
    if (next != ' ' || !arguments.back().empty()) arguments.back() += next;
    if (quote != 0) {
      if (next == '\\' && ++at < text.size()) arguments.back() += text[at];
      if (next == quote) quote = 0;
    } else if (next == '"' || next == '\'') {
      quote = next;
    } else {
      depth += (next == '(' ? 1 : 0) - (next == ')' ? 1 : 0);
    }
  }
  for (std::string& argument : arguments) argument.erase(argument.find_last_not_of(' ') + 1);
  return arguments;
}

// `typed` starts with the tracepoint's name or format. A macro may have stood for several values.
std::vector<StaticTracepoint::Value> tracepoint_values(std::string_view typed, uint32_t types) {
  std::vector<StaticTracepoint::Value> values;
  for (; types != 0 && values.size() < kMostTracepointValues; types >>= 4)
    values.push_back({"$arg" + std::to_string(values.size()), tracepoint_type(types & 15)});
  const std::vector<std::string> names = split_macro_arguments(typed);
  if (names.size() != values.size() + 1) return values;
  for (size_t index = 0; index < values.size(); index++) {
    const std::string& name = names[index + 1];
    if (name.empty() || name.starts_with('$')) continue;
    if (std::ranges::find(values, name, &StaticTracepoint::Value::name) == values.end())
      values[index].name = name;
  }
  return values;
}

// The format knows better than the compiler which pointers are strings.
void type_pointers_by_format(StaticTracepoint& tracepoint) {
  for (const trace::FormatPart& part : trace::parse_message_format(*tracepoint.format)) {
    if (!part.conversion || part.conversion->value >= tracepoint.values.size()) continue;
    trace::TypeRef& type = tracepoint.values[part.conversion->value].type;
    if (type->kind != trace::TypeKind::pointer) continue;
    const bool is_text = part.conversion->letter == 's' && part.conversion->integer_size == sizeof(int);
    type = trace::pointer_to(is_text ? trace::char_type() : trace::void_type());
  }
}

}  // namespace

std::map<FileAddress, StaticTracepoint> read_tracepoints(const Module& module) {
  std::map<FileAddress, StaticTracepoint> tracepoints;
  for (const Note& note : module.state().file().notes()) {
    if (note.owner != "weft" || note.type != kTracepointNote) continue;
    ByteReader reader(note.content);
    const FileAddress address(reader.read<uint64_t>());
    const ByteView about = module.bytes_at(FileAddress(reader.read<uint64_t>()));
    StaticTracepoint tracepoint{.line = reader.read<uint32_t>()};
    const auto types = reader.read<uint32_t>();
    const auto kind = reader.read<uint32_t>();
    tracepoint.span_operand = reader.c_string();
    if (reader.failed() || kind > static_cast<uint32_t>(StaticTracepoint::Kind::span_end)) continue;
    tracepoint.kind = static_cast<StaticTracepoint::Kind>(kind);

    ByteReader texts(about.first(std::min(about.size(), kLongestTracepointText)));
    tracepoint.file = texts.c_string();
    tracepoint.values = tracepoint_values(texts.c_string(), types);
    if (tracepoint.kind == StaticTracepoint::Kind::message) tracepoint.format = texts.c_string();
    if (texts.failed()) tracepoint.format.reset();
    if (tracepoint.format) type_pointers_by_format(tracepoint);
    tracepoints.insert_or_assign(address, std::move(tracepoint));
  }
  return tracepoints;
}

void apply_tracepoint_values(const StaticTracepoint& tracepoint, std::vector<Variable>& operands) {
  for (size_t index = 0; index < std::min(operands.size(), tracepoint.values.size()); index++) {
    Variable& operand = operands[index];
    if (operand.type->size != sizeof(uint64_t) || operand.pieces.size() != 1) continue;
    operand.name = tracepoint.values[index].name;
    operand.type = tracepoint.values[index].type;
    operand.pieces[0].bit_size = 8 * operand.type->size;
  }
}

bool has_tracepoint_code(const Module& module, FileAddress address) {
  constexpr std::string_view kFiveByteNop("\x0f\x1f\x44\x00\x00", 5);
  return as_text(module.bytes_at(address)).starts_with(kFiveByteNop);
}

}  // namespace weft::symbols
