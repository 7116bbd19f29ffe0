// An ordered map whose changes can be taken back, at a cost that follows the changes and not the map.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

namespace weft::patch {

template <typename Key, typename Value>
class UndoableMap {
 public:
  struct Change {
    Key key;
    std::shared_ptr<const Value> before;  // null for most
  };

  [[nodiscard]] const std::map<Key, Value>& all() const { return map_; }
  [[nodiscard]] const Value* find(Key key) const {
    const auto found = map_.find(key);
    return found == map_.end() ? nullptr : &found->second;
  }

  void set(Key key, Value value) {
    const auto [place, is_new] = map_.try_emplace(key);
    changes_.push_back({key, is_new ? nullptr : std::make_shared<Value>(std::move(place->second))});
    place->second = std::move(value);
  }

  void erase(Key key) {
    if (auto node = map_.extract(key))
      changes_.push_back({key, std::make_shared<Value>(std::move(node.mapped()))});
  }

  // Since the last keep(), oldest first.
  [[nodiscard]] std::span<const Change> changes() const { return changes_; }
  void keep() { changes_ = std::vector<Change>(); }

  // Leaves only the first `count` changes.
  void undo_to(size_t count) {
    for (; changes_.size() > count; changes_.pop_back()) {
      Change& change = changes_.back();
      if (change.before) {
        map_.insert_or_assign(change.key, *change.before);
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
