#include <protozero/pbf_reader.hpp>

#include <algorithm>

#include "trace/field_numbers.h"
#include "trace/messages.h"

namespace weft::trace {
namespace {

using protozero::pbf_reader;
using protozero::pbf_wire_type;

// Two bytes of a file can ask for a list element of a hundred, so memory is counted.
constexpr size_t kMaxItemMemory = size_t{512} << 20;
constexpr size_t kMaxTypesMemory = size_t{128} << 20;
// A smaller item cannot come near its limit.
constexpr size_t kLargestUnmeasuredItem = 1 << 20;

// Users of a type take these for granted.
bool is_whole(const Type& type) {
  return (type.kind != TypeKind::array || type.element != nullptr) &&
         std::ranges::all_of(type.members, [](const Member& member) { return member.type != nullptr; });
}

bool is_whole(const CallGraph& graph) {
  return std::ranges::all_of(graph.arcs, [&](const CallArc& arc) {
    return std::max(arc.callee, arc.caller.value_or(0)) < graph.functions.size();
  });
}

bool is_whole(const Summary& summary) {
  if (!summary.locks) return true;
  const LockTable& table = *summary.locks;
  return std::ranges::all_of(table.rows,
                             [&](const LockTotals& row) { return row.site < table.sites.size(); }) &&
         std::ranges::all_of(table.open, [&](const OpenLock& open) { return open.row < table.rows.size(); });
}

bool is_whole(const Item& item) {
  if (const auto* summary = std::get_if<Summary>(&item)) return is_whole(*summary);
  if (const auto* interim = std::get_if<Interim>(&item))
    return !interim->summary || is_whole(*interim->summary);
  if (const auto* graph = std::get_if<CallGraph>(&item)) return is_whole(*graph);
  const auto* schema = std::get_if<Schema>(&item);
  return schema == nullptr ||
         std::ranges::all_of(schema->fields, [](const Field& field) { return field.type != nullptr; });
}

}  // namespace

// Reads one field of a message into whichever member has its number.
class ItemDecoder::Fields {
 public:
  struct Progress {
    const std::vector<DefinedType>& types;
    size_t limit = 0;
    size_t memory = 0;
    bool only_measures = false;  // lists stay empty
    uint32_t deepest_type = 0;
    bool failed = false;
  };

  Fields(Progress& progress, pbf_reader& reader) : progress_(progress), reader_(reader) {}

  // Returns whether the field was known.
  template <typename T>
  bool read_into(T& object) {
    describe(*this, object);
    if (!taken_) reader_.skip();
    return taken_;
  }

  template <typename T>
  void operator()(uint32_t number, T& value) {
    if (take(number)) get(value);
  }

  template <typename T>
  void operator()(uint32_t number, std::vector<T>& values) {
    if (!take(number) || !reserve(sizeof(T))) return;
    if (!progress_.only_measures) return get(values.emplace_back());
    T dropped{};
    get(dropped);
  }

  template <typename T>
  void operator()(uint32_t number, std::optional<T>& value) {
    if (take(number)) get(value.emplace());
  }

  void operator()(uint32_t number, Bytes& bytes) {
    if (!take(number)) return;
    const ByteView content = as_bytes(get_bytes());
    bytes.assign(content.begin(), content.end());
  }

  void operator()(uint32_t number, TypeRef& type) {
    if (!take(number)) return;
    const auto index = get_integer<uint32_t>();
    if (!require(index < progress_.types.size())) return;
    type = progress_.types[index].type;
    progress_.deepest_type = std::max(progress_.deepest_type, progress_.types[index].depth);
  }

  template <typename T>
  void one_of(uint32_t number, auto& variant) {
    if (take(number)) get(variant.template emplace<T>());
  }

  template <typename T>
  void get(T& value) {
    if constexpr (std::is_same_v<T, std::string>) {
      value = get_bytes();
      reserve(value.size());
    } else if constexpr (std::is_same_v<T, ByteView>) {
      value = as_bytes(get_bytes());
    } else if constexpr (std::is_same_v<T, double>) {
      if (require(reader_.has_wire_type(pbf_wire_type::fixed64))) value = reader_.get_double();
    } else if constexpr (std::is_enum_v<T>) {
      value = static_cast<T>(get_integer<std::underlying_type_t<T>>());
    } else if constexpr (std::is_integral_v<T>) {
      value = get_integer<T>();
    } else if constexpr (kIsAddress<T>) {
      value.value = get_integer<uint64_t>();
    } else {
      const std::string_view bytes = get_bytes();
      pbf_reader message(bytes.data(), bytes.size());
      while (!progress_.failed && message.next()) Fields(progress_, message).read_into(value);
    }
  }

  bool reserve(size_t size) { return require((progress_.memory += size) <= progress_.limit); }

 private:
  bool take(uint32_t number) { return !taken_ && (taken_ = reader_.tag() == number); }

  bool require(bool condition) {
    progress_.failed |= !condition;
    return condition;
  }

  template <typename T>
  T get_integer() {
    if (!require(reader_.has_wire_type(pbf_wire_type::varint))) return {};
    const uint64_t number = reader_.get_uint64();
    require(static_cast<uint64_t>(static_cast<T>(number)) == number);
    return static_cast<T>(number);
  }

  std::string_view get_bytes() {
    if (!require(reader_.has_wire_type(pbf_wire_type::length_delimited))) return {};
    const protozero::data_view view = reader_.get_view();
    return {view.data(), view.size()};
  }

  Progress& progress_;
  pbf_reader& reader_;
  bool taken_ = false;
};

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
      Fields::Progress progress{.types = types_, .limit = kMaxTypesMemory, .memory = type_memory_};
      Type type;
      if (Fields field(progress, reader); field.reserve(sizeof type)) field.get(type);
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
    Fields::Progress progress{.types = types_, .limit = kMaxItemMemory};
    if (pbf_reader ahead = reader; reader.has_wire_type(pbf_wire_type::length_delimited) &&
                                   pbf_reader(reader).get_view().size() > kLargestUnmeasuredItem) {
      progress.only_measures = true;
      Fields(progress, ahead).read_into(item);
      if (progress.memory > progress.limit) exceeded_limit_ = {"item_limit", kMaxItemMemory};
      if (progress.failed) return Outcome::malformed;
      progress.only_measures = false;
      progress.memory = 0;
    }
    if (Fields(progress, reader).read_into(item)) {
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
