#include "cli/listing.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "outputs/escape.h"
#include "outputs/spelling.h"

namespace weft::cli {
namespace {

using symbols::Availability;
using symbols::CodeSite;
using symbols::Variable;

// One long name should not push every other row aside.
constexpr size_t kWidestColumn = 48;

std::string hex(FileAddress address) { return fmt::format("{:#x}", address.value); }

std::string position_text(const CodeSite& site) {
  return site.file.empty() ? "" : fmt::format("{}:{}", site.file, site.line);
}

void write_position(outputs::JsonWriter& json, const CodeSite& site) {
  json.key("file").text_or_null(site.file);
  json.member("line", site.file.empty() ? std::nullopt : std::optional(site.line));
}

std::string exactness_text(const CodeSite& site) {
  return site.doubt ? fmt::format("not exact ({})", site.doubt->name) : "";
}

std::string_view kind_of(const CodeSite& site) {
  switch (site.kind) {
    case CodeSite::Kind::function_entry:
      return site.is_ifunc_resolver ? "ifunc" : "entry";
    case CodeSite::Kind::inlined_entry:
      return "inlined";
    case CodeSite::Kind::usdt:
      return "usdt";
    default:
      return "instruction";
  }
}

std::string_view status_of(const Variable& variable) {
  const Availability availability = symbols::availability_of(variable);
  if (availability == Availability::whole) return "available";
  if (availability == Availability::part) return "partly available";
  const bool is_unsupported = variable.type->kind == trace::TypeKind::unsupported ||
                              variable.pieces.front().kind == symbols::Piece::Kind::unsupported;
  return is_unsupported ? "unsupported" : "optimised out";
}

std::vector<std::pair<std::string_view, Variable>> variables_of(const CodeSite& site,
                                                                const symbols::Scope& scope, bool is_return) {
  std::vector<std::pair<std::string_view, Variable>> variables;
  // The resolver's variables are not those of the function that it chooses.
  if (site.is_ifunc_resolver) return variables;
  for (Variable& variable : scope.arguments()) {
    if (is_return) variable.name += "@entry";
    variables.emplace_back("argument", std::move(variable));
  }
  if (is_return) {
    if (auto result = scope.return_value()) variables.emplace_back("result", std::move(*result));
    return variables;
  }
  for (Variable& variable :
       site.kind == CodeSite::Kind::usdt ? scope.parameters() : std::vector<Variable>()) {
    variables.emplace_back("local", std::move(variable));
  }
  for (Variable& variable : scope.locals()) variables.emplace_back("local", std::move(variable));
  return variables;
}

}  // namespace

Listing::Listing(bool json) : is_json_(json), output_(STDOUT_FILENO) {}

void Listing::end_json_line() {
  json_.close_line(output_.buffer());
  output_.flush_if_full();
}

void Listing::print_section(const std::string& title, Table table) {
  for (auto& row : table) std::ranges::transform(row, row.begin(), outputs::escape_for_terminal);
  std::string& out = output_.buffer();
  out.append(std::exchange(is_empty_, false) ? "" : "\n").append(outputs::escape_for_terminal(title)) += '\n';
  outputs::append_columns(out, table, 0, kWidestColumn);
  output_.flush_if_full();
}

void Listing::add_functions(const symbols::Module& module, const std::vector<ListedFunction>& functions) {
  if (functions.empty()) return;
  Table table = {{"ADDRESS", "SIZE", "INLINED", "FUNCTION", "SOURCE"}};
  for (const auto& [site, size, inlined_copies] : functions) {
    const bool is_real = site.kind != CodeSite::Kind::inlined_entry;
    if (is_json_) {
      json_.open_line("function").member("name", site.function).member("module", module.file_name());
      json_.member("address", is_real ? std::optional(hex(site.address)) : std::nullopt).member("size", size);
      write_position(json_, site);
      write_exactness(json_.member("inlined", inlined_copies), outputs::none_or_one(site.doubt));
      end_json_line();
    } else {
      table.push_back({is_real ? hex(site.address) : "-", is_real ? std::to_string(size) : "-",
                       inlined_copies != 0 ? std::to_string(inlined_copies) : "-", site.function,
                       site.is_ifunc_resolver ? "(IFUNC)" : position_text(site), exactness_text(site)});
    }
  }
  if (!is_json_)
    print_section(module.path() + ": " + outputs::counted(functions.size(), "function"), std::move(table));
}

void Listing::add_usdt_probes(const symbols::Module& module, const std::vector<symbols::UsdtProbe>& probes) {
  if (probes.empty()) return;
  Table table = {{"ADDRESS", "PROBE", "FUNCTION", "ARGUMENTS"}};
  for (const auto& [provider, name, site] : probes) {
    if (is_json_) {
      json_.open_line("usdt")
          .member("provider", provider)
          .member("name", name)
          .member("module", module.file_name());
      json_.member("address", hex(site.address))
          .member("function", site.function)
          .member("arguments", site.usdt_arguments);
      json_.member("semaphore", site.usdt_semaphore.has_value());
      end_json_line();
    } else {
      table.push_back(
          {hex(site.address), fmt::format("usdt:{}:{}", provider, name), site.function, site.usdt_arguments});
    }
  }
  if (!is_json_)
    print_section(module.path() + ": " + outputs::counted(probes.size(), "USDT site"), std::move(table));
}

void Listing::add_lines(const symbols::Module& module, const std::vector<CodeSite>& sites) {
  Table table;
  for (auto first = sites.begin(); first != sites.end();) {
    const auto last = std::find_if(first, sites.end(), [&](const CodeSite& site) {
      return site.line != first->line || site.file != first->file;
    });
    const auto doubted =
        std::find_if(first, last, [](const CodeSite& site) { return site.doubt.has_value(); });
    const CodeSite& least_sure = doubted != last ? *doubted : *first;
    if (is_json_) {
      write_position(json_.open_line("line"), *first);
      json_.member("module", module.file_name())
          .member("function", first->function)
          .member("address", hex(first->address));
      write_exactness(json_.member("sites", last - first), outputs::none_or_one(least_sure.doubt));
      end_json_line();
    } else {
      if (table.empty()) table.push_back({"LINE", "SITES", "ADDRESS", "FUNCTION"});
      table.push_back({std::to_string(first->line), std::to_string(last - first), hex(first->address),
                       first->function, exactness_text(least_sure)});
      if (last == sites.end() || last->file != first->file) {
        const std::string title =
            first->file + ": " + outputs::counted(table.size() - 1, "line") + " with code";
        print_section(title, std::exchange(table, {}));
      }
    }
    first = last;
  }
}

void Listing::add_kernel_functions(const std::vector<symbols::KernelSite>& sites) {
  if (sites.empty()) return;
  Table table = {{"MODULE", "PROBE"}};
  for (const symbols::KernelSite& site : sites) {
    if (is_json_) {
      json_.open_line("function").member("name", site.code.function).member("module", site.module);
      json_.member("address", hex(site.code.address)).member("size", site.size);
      end_json_line();
    } else {
      table.push_back({site.module, "kernel:" + site.code.function});
    }
  }
  if (!is_json_) print_section("kernel: " + outputs::counted(sites.size(), "function"), std::move(table));
}

void Listing::add_tracepoints(const std::vector<symbols::KernelSite>& sites) {
  if (sites.empty()) return;
  Table table = {{"MODULE", "PROBE"}};
  for (const symbols::KernelSite& site : sites) {
    if (is_json_) {
      json_.open_line("tracepoint").key("group").text_or_null(site.group);
      json_.member("name", site.code.function).member("module", site.module);
      end_json_line();
    } else {
      table.push_back({site.module, fmt::format("tracepoint:{}:{}", site.group.empty() ? "*" : site.group,
                                                site.code.function)});
    }
  }
  if (!is_json_) print_section("kernel: " + outputs::counted(sites.size(), "tracepoint"), std::move(table));
}

void Listing::add_site(std::string_view module, const CodeSite& site, const symbols::Scope& scope,
                       bool is_return) {
  Table table;
  const auto variables = variables_of(site, scope, is_return);
  for (const auto& [role, variable] : variables) {
    table.push_back(
        {std::string(role), variable.name, variable.type->name, std::string(status_of(variable))});
  }
  if (is_json_) {
    json_.open_line("site")
        .member("kind", kind_of(site))
        .member("function", site.function)
        .member("module", module);
    write_position(json_.member("address", hex(site.address)), site);
    write_exactness(json_, outputs::none_or_one(site.doubt));
    json_.key("variables").objects(variables, [&](const auto& entry) {
      const auto& [role, variable] = entry;
      json_.member("name", variable.name).member("role", role).member("type", variable.type->name);
      json_.member("available", symbols::availability_of(variable) != Availability::none)
          .member("status", status_of(variable));
    });
    end_json_line();
    return;
  }
  // A tracepoint has no address, and the kernel may hide a function's.
  if (site.address.value == 0)
    return print_section(fmt::format("{}!{}", module, site.function), std::move(table));
  const std::string kind =
      site.kind == CodeSite::Kind::instruction ? "" : fmt::format(" ({})", kind_of(site));
  print_section(fmt::format("{}!{}{} at {}{}{}", module, site.function.empty() ? "?" : site.function, kind,
                            hex(site.address), site.file.empty() ? "" : ", ", position_text(site)),
                std::move(table));
  if (site.doubt)
    output_.buffer() += "  " + outputs::escape_for_terminal(outputs::doubt_text(*site.doubt)) + '\n';
}

Result<void> Listing::finish() {
  output_.flush();
  return output_.status();
}

}  // namespace weft::cli
