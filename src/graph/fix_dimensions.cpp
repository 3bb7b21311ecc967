#include "graph/fix_dimensions.h"

#include <algorithm>
#include <cctype>

#include "core/fail.h"

namespace pellucid {
namespace {

bool same_letters(std::string_view a, std::string_view b) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  return std::ranges::equal(a, b, {}, lower, lower);
}

void fix_axis(Declaration& input, size_t axis, const DimensionSizes& by_name,
              const DimensionSizes& by_denotation) {
  Dimension& dimension = (*input.type.shape)[axis];
  const auto fix = [&](const std::string& key, int64_t size) {
    if (key.empty()) return;
    if (size < 0) {
      fail(ErrorKind::kInvalidArgument, "dimension '{}' cannot have the size {}", key, size);
    }
    if (dimension.size.value_or(size) != size) {
      fail(ErrorKind::kInvalidArgument,
           "dimension '{}' cannot have the size {}: axis {} of input '{}' has the size {}", key,
           size, axis, input.name, *dimension.size);
    }
    dimension = {size, ""};
  };
  if (const auto named = by_name.find(dimension.name); named != by_name.end()) {
    fix(named->first, named->second);
  }
  if (axis >= input.type.axis_denotations.size()) return;
  for (const auto& [denotation, size] : by_denotation) {
    if (same_letters(denotation, input.type.axis_denotations[axis])) fix(denotation, size);
  }
}

}  // namespace

void fix_dimensions(Graph& graph, const DimensionSizes& by_name,
                    const DimensionSizes& by_denotation) {
  for (Declaration& input : graph.inputs) {
    if (!input.type.shape) continue;
    for (size_t axis = 0; axis < input.type.shape->size(); ++axis) {
      fix_axis(input, axis, by_name, by_denotation);
    }
  }
}

}  // namespace pellucid
