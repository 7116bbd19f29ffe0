#include "trace/member_lookup.h"

#include <algorithm>
#include <functional>
#include <set>

namespace weft::trace {
namespace {

constexpr size_t kMaxClassDepth = 64;
// Classes may share their bases, so there can be far more paths than classes.
constexpr size_t kMostClassesVisited = 100000;

std::string_view class_name(std::string_view name) {
  for (const std::string_view prefix : {"const ", "volatile ", "struct ", "class "})
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  return name;
}

bool is_anonymous(const Member& member) { return member.name.empty() && !member.is_base; }

// Calls `visit` for each member, also those of bases and anonymous members, but once for each class.
void visit_members(const Type& type, const std::function<void(const Member&)>& visit) {
  std::vector<const Type*> classes = {&type};
  std::set<const Type*> seen = {&type};
  for (size_t index = 0; index < classes.size(); index++) {
    for (const Member& member : classes[index]->members) {
      if (!member.type) continue;
      visit(member);
      if ((member.is_base || is_anonymous(member)) && seen.insert(member.type.get()).second)
        classes.push_back(member.type.get());
    }
  }
}

class MemberSearch {
 public:
  // An empty `static_name` matches none.
  MemberSearch(std::function<bool(const Member&)> matches, std::string_view static_name)
      : matches_(std::move(matches)), static_name_(static_name) {}

  std::vector<FoundMember> run(const Type& type) {
    search_class(type, "");
    std::vector<FoundMember> visible;
    for (const Match& match : found_) {
      const auto hides_it = [&](const Match& other) {
        return derives_virtually(*other.owner, match.shared_base);
      };
      if (match.shared_base.empty() || std::ranges::none_of(found_, hides_it))
        visible.push_back(match.member);
    }
    return visible;
  }

 private:
  struct Match {
    FoundMember member;
    const Type* owner;
    std::string_view shared_base;  // the virtual base that it lies in
  };

  static bool derives_virtually(const Type& type, std::string_view base) {
    bool derives = false;
    visit_members(type, [&](const Member& it) { derives |= it.virtual_base_slot != 0 && it.name == base; });
    return derives;
  }

  bool can_enter() { return path_.size() < kMaxClassDepth && visited_++ < kMostClassesVisited; }

  void search_class(const Type& type, std::string_view shared_base) {
    if (!can_enter() || search_own({{}, &type, shared_base}, type)) return;
    for (const Member& base : type.members) {
      if (!base.is_base || !base.type) continue;
      const bool is_virtual = base.virtual_base_slot != 0;
      if (is_virtual && !virtual_bases_.insert(base.name).second) continue;
      path_.push_back(&base);
      search_class(*base.type, is_virtual ? base.name : shared_base);
      path_.pop_back();
    }
  }

  bool search_own(Match match, const Type& type) {
    for (const Member& member : type.members) {
      if (!member.type || !matches_(member)) continue;
      match.member.path = path_;
      match.member.path.push_back(&member);
      found_.push_back(std::move(match));
      return true;
    }
    for (const std::string& qualified : type.static_names) {
      if (static_name_.empty() || !names_class(static_name_, qualified)) continue;
      match.member = {path_, qualified};
      if (static_names_.insert(qualified).second) found_.push_back(std::move(match));
      return true;
    }
    return std::ranges::any_of(type.members, [&](const Member& member) {
      if (!member.type || !is_anonymous(member) || !can_enter()) return false;
      path_.push_back(&member);
      const bool is_inside = search_own(match, *member.type);
      path_.pop_back();
      return is_inside;
    });
  }

  std::function<bool(const Member&)> matches_;
  std::string_view static_name_;
  std::vector<const Member*> path_;
  std::vector<Match> found_;
  std::set<std::string_view> virtual_bases_;
  std::set<std::string_view> static_names_;
  size_t visited_ = 0;
};

}  // namespace

bool names_class(std::string_view wanted, std::string_view full) {
  wanted = class_name(wanted);
  full = class_name(full);
  return full == wanted ||
         (full.ends_with(wanted) && full.substr(0, full.size() - wanted.size()).ends_with("::"));
}

std::vector<FoundMember> find_member(const Type& type, std::string_view name) {
  const auto matches = [&](const Member& member) { return !member.is_base && member.name == name; };
  return MemberSearch(matches, name.find("::") == std::string_view::npos ? name : "").run(type);
}

std::vector<FoundMember> find_base(const Type& type, std::string_view name) {
  const auto matches = [&](const Member& member) {
    return member.is_base && (names_class(name, member.name) || names_class(name, member.type->name));
  };
  std::vector<FoundMember> found = MemberSearch(matches, "").run(type);
  // Several ways lead to one virtual base.
  std::set<std::string_view> shared;
  std::erase_if(found, [&](const FoundMember& base) {
    return base.path.back()->virtual_base_slot != 0 && !shared.insert(base.path.back()->name).second;
  });
  return found;
}

std::vector<std::string> member_names(const Type& type) {
  std::vector<std::string> names;
  visit_members(type, [&](const Member& member) {
    if (!member.is_base && !member.name.empty()) names.push_back(member.name);
  });
  return names;
}

Error ambiguous_member(const Type& type, std::string_view name, const std::vector<FoundMember>& found) {
  std::vector<std::string> choices;
  choices.reserve(found.size());
  for (const FoundMember& each : found) {
    const bool is_inherited = !each.path.empty() && each.path.front()->is_base;
    choices.push_back((is_inherited ? each.path.front()->name + "::" : "") + std::string(name));
  }
  return error("probe.ambiguous_member", {{"type", type.name}, {"member", name}, {"choices", choices}});
}

}  // namespace weft::trace
