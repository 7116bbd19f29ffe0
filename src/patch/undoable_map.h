// An ordered map whose changes can be taken back, at a cost that follows the changes and not the map.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

namespace weft::patch {

template <typename Key, typename Value>
class UndoableMap {
 public:
  struct Change {
    Key key;
    std::optional<Value> before;
  };

  [[nodiscard]] const std::map<Key, Value>& all() const { return map_; }
  [[nodiscard]] const Value* find(Key key) const {
    const auto found = map_.find(key);
    return found == map_.end() ? nullptr : &found->second;
  }

  void set(Key key, Value value) {
    const auto [place, is_new] = map_.try_emplace(key);
    changes_.push_back({key, is_new ? std::nullopt : std::optional(std::move(place->second))});
    place->second = std::move(value);
  }

  void erase(Key key) {
    if (auto node = map_.extract(key)) changes_.push_back({key, std::move(node.mapped())});
  }

  // Since the last keep(), oldest first.
  [[nodiscard]] std::span<const Change> changes() const { return changes_; }
  void keep() { changes_ = {}; }

  // Leaves only the first `count` changes.
  void undo_to(size_t count) {
    for (; changes_.size() > count; changes_.pop_back()) {
      Change& change = changes_.back();
      if (change.before) {
        map_.insert_or_assign(change.key, std::move(*change.before));
      } else {
        map_.erase(change.key);
      }
    }
  }

 private:
  std::map<Key, Value> map_;
  std::vector<Change> changes_;
};

}  // namespace weft::patch
