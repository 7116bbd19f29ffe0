#include "lang/scene_plan.h"

#include <algorithm>

#include "lang/library/shapes.h"
#include "lang/limits.h"
#include "lang/terms.h"

namespace weft::lang {
namespace {

using trace::Origin;

constexpr size_t kMaxSceneCaptures = 32;
constexpr size_t kMaxSceneNodeCost = 256;

// Such as `order->lines[2].price`, which every debugger reads as weft does.
bool is_variable_path(std::string name) {
  for (size_t arrow = 0; (arrow = name.find("->", arrow)) != std::string::npos;) name.replace(arrow, 2, ".");
  const auto is_plain = [](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
           std::string_view("_.[]").find(letter) != std::string_view::npos;
  };
  return !name.empty() && std::isdigit(static_cast<unsigned char>(name[0])) == 0 &&
         std::ranges::all_of(name, is_plain);
}

bool is_local(const symbols::Scope& scope, std::string_view name) {
  return std::ranges::count(scope.parameters(), name, &symbols::Variable::name) != 0 ||
         std::ranges::count(scope.locals(), name, &symbols::Variable::name) != 0;
}

// Not so where an inlined copy begins or ends at the site, or the variable moves there.
bool debugger_finds_variable(const SiteContext& place, std::string_view name) {
  const std::optional<symbols::Variable> own = place.scope->find_variable(name);
  const std::optional<symbols::Variable> seen = place.address_scope->find_variable(name);
  if (!own || !seen || is_local(*place.scope, name) != is_local(*place.address_scope, name)) return false;
  const Recall unknown = [](const NodeRef&) { return node::missing(trace::ValueStatus::entry_not_seen); };
  const Recall recall = place.site->kind == symbols::CodeSite::Kind::function_entry ? Recall() : unknown;
  return std::ranges::equal(value_of_variable(*own, recall).parts, value_of_variable(*seen, recall).parts,
                            node::same, &Part::node, &Part::node);
}

// The variables of a path are at its start and in its brackets.
bool debugger_finds_path(const SiteContext& place, std::string_view path) {
  if (!place.scope->has_debug_information() || !is_variable_path(std::string(path))) return false;
  for (size_t start = 0; start <= path.size(); start = std::min(path.find('[', start), path.size()) + 1) {
    const std::string_view name = path.substr(start, path.find_first_of(".-[]", start) - start);
    const bool is_number = !name.empty() && std::isdigit(static_cast<unsigned char>(name[0])) != 0;
    if (!is_number && !debugger_finds_variable(place, name)) return false;
  }
  return true;
}

class ScenePlanner {
 public:
  ScenePlanner(RecordPlan& plan, bool at_return) : plan_(plan), at_return_(at_return), end_(plan.fixed_size) {
    for (const Capture& capture : plan.captures) {
      for (const Capture::Chunk& chunk : capture.chunks) {
        trace::Slot slot = capture.slot;
        slot.offset = static_cast<uint16_t>(slot.offset + chunk.offset);
        slot.size = chunk.width;
        recorded_.push_back({chunk.bits, slot});
      }
    }
  }

  // These tell whether a debugger will find all that it needs.
  bool explain(const Capture& capture) {
    bool is_whole = capture.kind != Capture::Kind::nothing && capture.kind != Capture::Kind::stack;
    for (const Capture::Chunk& chunk : capture.chunks)
      is_whole &= !chunk.bits->is_constant() && explain(chunk.bits, chunk.width);
    if (!is_whole || !capture.source.address) return is_whole;
    const NodeRef& length = capture.source.length;
    const bool ends_with_nul = capture.kind == Capture::Kind::string && !capture.source.exact_length &&
                               (!length || length->is_constant());
    return add_memory({.slot = capture.slot, .ends_with_nul = ends_with_nul}, capture.source.address);
  }

  // A debugger needs a struct's own bytes, which its packed form lacks. Those of a container would tell it
  // nothing without the elements.
  bool add_raw_copy(const Value& value) {
    const NodeRef address =
        std::holds_alternative<library::Container>(library::shape_of(value)) ? nullptr : address_of(value);
    const size_t size = std::min<uint64_t>(value.type->size, kMaxObjectSize);
    if (!address || size == 0 || !has_room_until(end_ + size + 1)) return false;
    const trace::Slot slot{.offset = static_cast<uint16_t>(end_),
                           .size = static_cast<uint16_t>(size),
                           .status_offset = end_ + size};
    end_ += size + 1;
    added_.push_back({.kind = Capture::Kind::memory, .slot = slot, .source = {address}});
    return add_memory({.slot = slot}, address);
  }

  // At a function's entry, a debugger looks for a parameter where the prologue is about to store it.
  void add_declared_home(const symbols::Variable& parameter) {
    if (!parameter.declared_address) return;
    const NodeRef address = node_of_term(parameter.declared_address, {});
    uint64_t offset = 0;
    for (const Part& part : value_of_variable(parameter, {}).parts) {
      const auto size = static_cast<uint16_t>(std::min<uint64_t>(part.bit_size / 8, 8));
      if (std::optional<trace::Slot> slot = find(explained_, node::low_bytes(part.node, size), 1);
          slot && !part.in_memory) {
        slot->size = std::min(slot->size, size);
        add_memory({.slot = *slot, .number = offset}, address);
      }
      offset += part.bit_size / 8;
    }
  }

  void finish() {
    const size_t growth = round_up(end_, kRecordAlignment) - plan_.fixed_size;
    plan_.fixed_size += growth;
    plan_.max_size += growth;
    plan_.captures.insert(plan_.captures.end(), added_.begin(), added_.end());
  }

 private:
  struct Recorded {
    NodeRef node;
    trace::Slot slot;
  };

  static std::optional<trace::Slot> find(const std::vector<Recorded>& list, const NodeRef& node,
                                         size_t width) {
    for (const Recorded& each : list)
      if (each.slot.size >= width && node::same(each.node, node)) return each.slot;
    return std::nullopt;
  }

  [[nodiscard]] bool has_room_until(size_t end) const {
    return added_.size() < kMaxSceneCaptures &&
           round_up(end, kRecordAlignment) + plan_.max_size - plan_.fixed_size <= kMaxRecordSize;
  }

  // A slot with at least the low `width` bytes of the node.
  std::optional<trace::Slot> slot_for(const NodeRef& node, uint8_t width) {
    if (const std::optional<trace::Slot> slot = find(recorded_, node, width)) return slot;
    const size_t end = end_ + width + (node->can_fail ? 1 : 0);
    if (!has_room_until(end)) return std::nullopt;
    trace::Slot slot{.offset = static_cast<uint16_t>(end_), .size = width};
    if (node->can_fail) slot.status_offset = static_cast<uint16_t>(end - 1);
    end_ = end;
    added_.push_back({.kind = Capture::Kind::chunks, .slot = slot, .chunks = {{0, width, node}}});
    recorded_.push_back({node, slot});
    return slot;
  }

  // Only the low `width` bytes of the node matter.
  bool explain(const NodeRef& node, uint8_t width) {
    if (!node || node->is_constant()) return true;
    if (node->cost > kMaxSceneNodeCost) return false;
    if (node->is(ir::Op::load)) return explain_load(node);
    if (node->kind == Node::Kind::saved) return at_return_ && explain_register(node->b, node, width);
    if (node->kind == Node::Kind::reg || node->is(ir::Op::read_vector))
      return (!at_return_ || is_as_at_entry(*node)) && explain_register(node, node, width);
    // The arms of a choice are left alone: the one that is not chosen may be a bad pointer's.
    if (node->kind != Node::Kind::operation || node->instruction.op > ir::Op::float_resize) return false;
    if (node->is(ir::Op::sign_extend) || node->is(ir::Op::zero_extend))
      return explain(node->a, std::min(width, node->instruction.width));
    const bool has_first = explain(node->a, 8);
    return explain(node->b, 8) && has_first;
  }

  static bool is_as_at_entry(const Node& node) {
    const auto name = static_cast<Register>(node.value);
    return node.kind == Node::Kind::reg && (name == Register::rsp || name == Register::rbp);
  }

  // `value` gives what `source` was.
  bool explain_register(NodeRef source, const NodeRef& value, uint8_t width) {
    while (source->is(ir::Op::sign_extend) || source->is(ir::Op::zero_extend)) {
      width = std::min(width, source->instruction.width);
      source = source->a;
    }
    const bool is_vector = source->is(ir::Op::read_vector);
    if (!is_vector && source->kind != Node::Kind::reg) return false;
    if (find(explained_, source, width)) return true;
    std::optional<trace::Slot> slot = slot_for(value, width);
    if (!slot) return false;
    if (source != value) slot->size = width;
    explained_.push_back({source, *slot});
    const ir::Instruction& read = source->instruction;
    plan_.scene->origins.push_back(
        {is_vector ? Origin::Kind::vector_register : Origin::Kind::general_register, *slot,
         is_vector ? 16 * read.index + static_cast<uint32_t>(read.offset) : source->value});
    return true;
  }

  bool explain_load(const NodeRef& load) {
    const uint8_t width = load->instruction.width;
    if (find(explained_, load, width)) return true;
    std::optional<trace::Slot> slot = slot_for(load, width);
    if (!slot) return false;
    slot->size = width;
    if (!add_memory({.slot = *slot, .number = static_cast<uint64_t>(int64_t{load->instruction.offset})},
                    load->a))
      return false;
    explained_.push_back({load, *slot});
    return true;
  }

  bool add_memory(Origin origin, NodeRef address) {
    if (address->is(ir::Op::add) && address->b->is_constant()) {
      origin.number += address->b->value;
      address = NodeRef(address->a);
    }
    if (address->is_constant()) {
      origin.number += address->value;
    } else {
      if (address->cost > kMaxSceneNodeCost || !explain(address, 8)) return false;
      origin.base = slot_for(address, 8);
      if (!origin.base) return false;
    }
    plan_.scene->origins.push_back(origin);
    return true;
  }

  RecordPlan& plan_;
  bool at_return_;
  size_t end_;  // of the fixed part so far
  std::vector<Recorded> recorded_;
  std::vector<Recorded> explained_;  // the registers and loads that have an origin
  std::vector<Capture> added_;
};

}  // namespace

void add_scene(RecordPlan& plan, std::span<const RecordItem> items, const SiteContext& place,
               bool at_return) {
  plan.scene = *place.scene;
  ScenePlanner planner(plan, at_return);
  for (const Capture& capture : plan.captures) {
    const RecordItem& item = items[capture.field];
    const auto pieces =
        std::ranges::count_if(item.value.parts, [](const Part& part) { return !part.node->is_missing(); });
    const bool is_found = capture.packing ? planner.add_raw_copy(item.value) : planner.explain(capture);
    if (is_found && !capture.inner_offset && pieces == 1 && debugger_finds_path(place, item.name)) {
      plan.scene->variables.push_back(static_cast<uint32_t>(capture.field));
    }
  }
  if (place.site->kind == symbols::CodeSite::Kind::function_entry && !plan.scene->origins.empty())
    for (const symbols::Variable& parameter : place.scope->parameters()) planner.add_declared_home(parameter);
  planner.finish();
}

}  // namespace weft::lang
