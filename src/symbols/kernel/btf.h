// The types of the kernel, or of one of its modules. Not thread-safe.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "error/result.h"
#include "symbols/location.h"

struct btf;
struct btf_type;

namespace weft::symbols {

struct Prototype {
  struct Parameter {
    std::string name;  // may be empty
    trace::TypeRef type;
  };

  uint32_t id = 0;  // of the function
  std::vector<Parameter> parameters;
  trace::TypeRef result;
};

class Btf : public std::enable_shared_from_this<Btf> {
 public:
  // A module's types extend those of `base`.
  static Result<std::shared_ptr<Btf>> open(const std::string& path, std::shared_ptr<Btf> base = nullptr);
  Btf(const Btf&) = delete;
  Btf& operator=(const Btf&) = delete;
  ~Btf();

  // These two look in this file only.
  std::optional<Prototype> function(const std::string& name);
  std::optional<Prototype> tracepoint(const std::string& name);
  // "struct file", "pid_t". Null if there is none.
  trace::TypeRef find_type(std::string_view name);
  std::optional<Variable> find_enumerator(const std::string& name);

 private:
  Btf(btf* data, std::shared_ptr<Btf> base) : data_(data), base_(std::move(base)) {}

  [[nodiscard]] uint32_t first_own_id() const;
  [[nodiscard]] const btf_type& entry(uint32_t id) const;
  [[nodiscard]] std::string text(uint32_t offset) const;
  uint32_t find_own(const std::string& name, uint32_t kind);
  std::optional<Variable> search_enumerations(const std::string& name);
  Prototype prototype(uint32_t id, uint32_t signature);

  trace::TypeRef type(uint32_t id);
  trace::Type convert(uint32_t id);
  trace::Type aggregate(const btf_type& described);
  [[nodiscard]] trace::Type enumeration(const btf_type& described) const;
  [[nodiscard]] std::string spell(uint32_t id, const std::string& declarator) const;

  btf* data_;
  std::shared_ptr<Btf> base_;
  std::map<uint32_t, trace::TypeRef> types_;
  std::map<std::pair<std::string, uint32_t>, uint32_t> ids_;
  std::map<std::string, std::optional<Variable>> enumerators_;
};

}  // namespace weft::symbols
