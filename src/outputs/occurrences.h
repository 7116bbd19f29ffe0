// The values of any kind of event, for where it is shown apart from its own command's lines.
#pragma once

#include <functional>

#include "analysis/activity.h"
#include "outputs/errors.h"
#include "outputs/values.h"

namespace weft::outputs {

// A value comes as its field, if it has one, and else as text that is safe for a terminal.
struct ValueVisitor {
  std::function<void(const analysis::FieldValue&)> field;
  std::function<void(std::string_view name, std::string_view text)> text;
};

void visit_values(const analysis::Occurrence& occurrence, const ValueVisitor& visitor);

// "a = 1, b = 2", or a JSON object.
std::string values_of(const analysis::Occurrence& occurrence, Format format);

}  // namespace weft::outputs
