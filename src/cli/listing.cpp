#include "cli/listing.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "outputs/doubts.h"
#include "outputs/escape.h"
#include "outputs/spelling.h"

namespace weft::cli {
namespace {

using outputs::json_string;
using symbols::Availability;
using symbols::CodeSite;
using symbols::Variable;

// One long name should not push every other row aside.
constexpr size_t kWidestColumn = 48;

std::string hex(FileAddress address) { return fmt::format("{:#x}", address.value); }

std::string position_text(const CodeSite& site) {
  return site.file.empty() ? "" : fmt::format("{}:{}", site.file, site.line);
}

std::string position_json(const CodeSite& site) {
  if (site.file.empty()) return R"("file":null,"line":null)";
  return fmt::format(R"("file":{},"line":{})", json_string(site.file), site.line);
}

std::string exactness_json(const CodeSite& site) {
  return outputs::exactness_keys(outputs::none_or_one(site.doubt));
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

Listing::Listing(bool json) : json_(json), output_(STDOUT_FILENO) {}

void Listing::print_json(const std::string& line) {
  output_.buffer().append("{").append(line).append("}\n");
  output_.flush_if_full();
}

void Listing::print_section(const std::string& title, Table table) {
  std::vector<size_t> widths;
  for (auto& row : table) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t column = 0; column < row.size(); column++) {
      row[column] = outputs::escape_for_terminal(row[column]);
      widths[column] = std::max(widths[column], std::min(outputs::display_width(row[column]), kWidestColumn));
    }
  }
  std::string& out = output_.buffer();
  out.append(std::exchange(is_empty_, false) ? "" : "\n").append(outputs::escape_for_terminal(title)) += '\n';
  for (const auto& row : table) {
    size_t padding = 0;
    for (size_t column = 0; column < row.size(); column++) {
      padding += 2;
      if (!row[column].empty()) out.append(std::exchange(padding, 0), ' ') += row[column];
      padding += widths[column] - std::min(widths[column], outputs::display_width(row[column]));
    }
    out += '\n';
    output_.flush_if_full();
  }
}

void Listing::add_functions(const symbols::Module& module, const std::vector<ListedFunction>& functions) {
  if (functions.empty()) return;
  Table table = {{"ADDRESS", "SIZE", "INLINED", "FUNCTION", "SOURCE"}};
  for (const auto& [site, size, inlined_copies] : functions) {
    const bool is_real = site.kind != CodeSite::Kind::inlined_entry;
    if (json_) {
      print_json(
          fmt::format(R"("type":"function","name":{},"module":{},"address":{},"size":{},{},"inlined":{},{})",
                      json_string(site.function), json_string(module.file_name()),
                      is_real ? json_string(hex(site.address)) : "null", size, position_json(site),
                      inlined_copies, exactness_json(site)));
    } else {
      table.push_back({is_real ? hex(site.address) : "-", is_real ? std::to_string(size) : "-",
                       inlined_copies != 0 ? std::to_string(inlined_copies) : "-", site.function,
                       site.is_ifunc_resolver ? "(IFUNC)" : position_text(site), exactness_text(site)});
    }
  }
  if (!json_)
    print_section(module.path() + ": " + outputs::counted(functions.size(), "function"), std::move(table));
}

void Listing::add_usdt_probes(const symbols::Module& module, const std::vector<symbols::UsdtProbe>& probes) {
  if (probes.empty()) return;
  Table table = {{"ADDRESS", "PROBE", "FUNCTION", "ARGUMENTS"}};
  for (const auto& [provider, name, site] : probes) {
    if (json_) {
      print_json(fmt::format(
          R"("type":"usdt","provider":{},"name":{},"module":{},"address":"{}","function":{},"arguments":{},"semaphore":{})",
          json_string(provider), json_string(name), json_string(module.file_name()), hex(site.address),
          json_string(site.function), json_string(site.usdt_arguments), site.usdt_semaphore.has_value()));
    } else {
      table.push_back(
          {hex(site.address), fmt::format("usdt:{}:{}", provider, name), site.function, site.usdt_arguments});
    }
  }
  if (!json_)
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
    if (json_) {
      print_json(fmt::format(R"("type":"line",{},"module":{},"function":{},"address":"{}","sites":{},{})",
                             position_json(*first), json_string(module.file_name()),
                             json_string(first->function), hex(first->address), last - first,
                             exactness_json(least_sure)));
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
    if (json_) {
      print_json(fmt::format(R"("type":"function","name":{},"module":{},"address":"{}","size":{})",
                             json_string(site.code.function), json_string(site.module),
                             hex(site.code.address), site.size));
    } else {
      table.push_back({site.module, "kernel:" + site.code.function});
    }
  }
  if (!json_) print_section("kernel: " + outputs::counted(sites.size(), "function"), std::move(table));
}

void Listing::add_tracepoints(const std::vector<symbols::KernelSite>& sites) {
  if (sites.empty()) return;
  Table table = {{"MODULE", "PROBE"}};
  for (const symbols::KernelSite& site : sites) {
    if (json_) {
      print_json(fmt::format(R"("type":"tracepoint","group":{},"name":{},"module":{})",
                             site.group.empty() ? "null" : json_string(site.group),
                             json_string(site.code.function), json_string(site.module)));
    } else {
      table.push_back({site.module, fmt::format("tracepoint:{}:{}", site.group.empty() ? "*" : site.group,
                                                site.code.function)});
    }
  }
  if (!json_) print_section("kernel: " + outputs::counted(sites.size(), "tracepoint"), std::move(table));
}

void Listing::add_site(std::string_view module, const CodeSite& site, const symbols::Scope& scope,
                       bool is_return) {
  Table table;
  std::vector<std::string> objects;
  for (const auto& [role, variable] : variables_of(site, scope, is_return)) {
    table.push_back(
        {std::string(role), variable.name, variable.type->name, std::string(status_of(variable))});
    objects.push_back(fmt::format(R"({{"name":{},"role":"{}","type":{},"available":{},"status":"{}"}})",
                                  json_string(variable.name), role, json_string(variable.type->name),
                                  symbols::availability_of(variable) != Availability::none,
                                  status_of(variable)));
  }
  if (json_) {
    print_json(fmt::format(
        R"("type":"site","kind":"{}","function":{},"module":{},"address":"{}",{},{},"variables":[{}])",
        kind_of(site), json_string(site.function), json_string(module), hex(site.address),
        position_json(site), exactness_json(site), fmt::join(objects, ",")));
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
