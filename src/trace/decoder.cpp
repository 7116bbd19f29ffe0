#include <algorithm>

#include "trace/field_reader.h"

namespace weft::trace {
namespace {

using protozero::pbf_reader;
using protozero::pbf_wire_type;

constexpr size_t kMaxTypesMemory = size_t{128} << 20;
// A smaller item cannot come near its limit.
constexpr size_t kLargestUnmeasuredItem = 1 << 20;

// Users of a type take these for granted.
bool is_whole(const Type& type) {
  const bool has_element =
      type.kind == TypeKind::array || type.kind == TypeKind::guarded || type.kind == TypeKind::list;
  return (!has_element || type.element != nullptr) &&
         std::ranges::all_of(type.members, [](const Member& member) { return member.type != nullptr; });
}

bool is_whole(const Table& table) {
  const Stacks& all = *table.stacks;
  const auto has_its_symbols = [&](const Stacks::Stack& stack) {
    return stack.symbols.empty() || std::ranges::max(stack.symbols) < all.symbols.size();
  };
  const auto has_its_stack = [&](const Cell& cell) {
    return cell.get<StackId>() == nullptr || static_cast<size_t>(*cell.get<StackId>()) < all.stacks.size();
  };
  const auto is_full = [&](const Row& row) {
    return row.cells.size() == table.columns.size() && std::ranges::all_of(row.cells, has_its_stack);
  };
  return std::ranges::none_of(all.symbols, [](const Symbol& it) { return it.functions.empty(); }) &&
         std::ranges::all_of(all.stacks, has_its_symbols) && std::ranges::all_of(table.rows, is_full);
}

bool is_whole(const Item& item) {
  if (const auto* tables = std::get_if<Tables>(&item))
    return std::ranges::all_of(tables->all, [](const auto& table) { return is_whole(*table); });
  const auto* schema = std::get_if<Schema>(&item);
  return schema == nullptr ||
         std::ranges::all_of(schema->fields, [](const Field& field) { return field.type != nullptr; });
}

}  // namespace

// What is malformed is left for decode() to find.
std::optional<uint64_t> number_of_chunk(ByteView chunk) try {
  pbf_reader reader(as_text(chunk).data(), chunk.size());
  if (!reader.next() || reader.tag() != kChunkNumberField || !reader.has_wire_type(pbf_wire_type::varint))
    return std::nullopt;
  return reader.get_uint64();
} catch (const protozero::exception&) {
  return std::nullopt;
}

// protozero reports malformed input by throwing, which goes no further than this.
ItemDecoder::Outcome ItemDecoder::decode(ByteView& chunk, Item& item) try {
  pbf_reader reader(as_text(chunk).data(), chunk.size());
  while (reader.next()) {
    if (reader.tag() == kTypeDefinitionField) {
      FieldReader::Progress progress{.types = types_, .limit = kMaxTypesMemory, .memory = type_memory_};
      Type type;
      if (FieldReader field(progress, reader); field.reserve(sizeof type)) field.get(type);
      if (progress.memory > progress.limit) exceeded_limit_ = {"types_limit", kMaxTypesMemory};
      if (progress.deepest_type >= kMaxTypeDepth) exceeded_limit_ = {"nesting_limit", kMaxTypeDepth};
      if (progress.failed || progress.deepest_type >= kMaxTypeDepth || !is_whole(type)) {
        return Outcome::malformed;
      }
      types_.push_back({std::make_shared<const Type>(std::move(type)), progress.deepest_type + 1});
      type_memory_ = progress.memory;
      continue;
    }
    // Measuring first refuses an item before it has taken the memory.
    FieldReader::Progress progress{.types = types_, .limit = kMaxItemMemory};
    if (pbf_reader ahead = reader; reader.has_wire_type(pbf_wire_type::length_delimited) &&
                                   pbf_reader(reader).get_view().size() > kLargestUnmeasuredItem) {
      progress.only_measures = true;
      FieldReader(progress, ahead).read_into(item);
      if (progress.memory > progress.limit) exceeded_limit_ = {"item_limit", kMaxItemMemory};
      if (progress.failed) return Outcome::malformed;
      progress.only_measures = false;
      progress.memory = 0;
    }
    if (FieldReader(progress, reader).read_into(item)) {
      chunk = chunk.last(reader.length());
      return progress.failed || !is_whole(item) ? Outcome::malformed : Outcome::item;
    }
  }
  chunk = {};
  return Outcome::end;
} catch (const protozero::exception&) {
  return Outcome::malformed;
}

}  // namespace weft::trace
