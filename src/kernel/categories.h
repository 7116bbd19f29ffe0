// The kinds of kernel events that -k chooses from.
#pragma once

#include <array>
#include <bitset>
#include <span>
#include <string>

#include "error/result.h"
#include "kernel/bpf/events.h"

namespace weft::kernel {

constexpr std::array<std::string_view, WEFT_CATEGORY_COUNT> kCategoryNames = {
    "sched", "syscalls", "faults", "irq", "timers", "signals", "locks", "block"};

using Categories = std::bitset<WEFT_CATEGORY_COUNT>;

// Each of `lists` has names between commas.
Result<Categories> parse_categories(std::span<const std::string> lists);
std::vector<std::string> names_of(Categories categories);

}  // namespace weft::kernel
