// Pad, which crops first and then extends what remains.

#include <algorithm>
#include <array>
#include <vector>

#include "core/fail.h"
#include "ops/schema/arguments.h"
#include "ops/schema/families.h"
#include "ops/shapes/rules.h"
#include "ops/tensor/movement.h"

namespace pellucid {
namespace {

enum class PadMode { kConstant, kReflect, kEdge, kWrap };

PadMode pad_mode(const Node& node) {
  return static_cast<PadMode>(choice_of(node, "mode", {"constant", "reflect", "edge", "wrap"}));
}

int64_t cropped_size(int64_t size, int64_t before, int64_t after) {
  return size + std::min<int64_t>(before, 0) + std::min<int64_t>(after, 0);
}

void infer_pad(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const Fact& input = inputs[0];
  const PadMode mode = pad_mode(node);
  if (inputs.find(1) == nullptr && !node.attributes.has("pads")) {
    fail(ErrorKind::kInvalidGraph, "'pads' is missing");
  }
  if (const Fact* value = inputs.find(2); value != nullptr && mode == PadMode::kConstant) {
    require_type(*value, TypeSet(input.type), "for this input, the constant");
    require_one_element(*value, "the constant");
  }
  const auto amounts = pad_amounts(node, inputs);
  outputs[0].type = input.type;
  if (!input.dims) return;
  Dims& dims = outputs[0].dims.emplace(input.rank());
  if (!amounts) return;

  for (size_t axis = 0; axis < dims.size(); ++axis) {
    const Dim size = (*input.dims)[axis];
    const int64_t before = (*amounts)[axis];
    const int64_t after = (*amounts)[axis + dims.size()];
    dims[axis] = size + (before + after);
    if (!size.is_number()) continue;
    if (dims[axis].number() < 0) {
      fail(ErrorKind::kRuntime, "pads {} crop more than all of shape {}", to_string(*amounts),
           to_string(*input.dims));
    }
    if (mode != PadMode::kConstant && dims[axis].number() > 0 &&
        cropped_size(size.number(), before, after) <= 0) {
      fail(ErrorKind::kRuntime, "axis {} has no elements to repeat", axis);
    }
  }
}

/// Brings any position into [0, size), by a mode that repeats elements.
int64_t repeated_position(PadMode mode, int64_t position, int64_t size) {
  if (mode == PadMode::kEdge || size == 1) return std::clamp<int64_t>(position, 0, size - 1);
  const int64_t period = mode == PadMode::kWrap ? size : 2 * (size - 1);
  const int64_t phase = (position % period + period) % period;
  return phase < size ? phase : period - phase;
}

AxisMap padded_axis(PadMode mode, int64_t size, int64_t before, int64_t after) {
  const int64_t first = std::max<int64_t>(-before, 0);
  const int64_t kept = cropped_size(size, before, after);
  AxisMap map(size + before + after);
  for (int64_t i = 0; i < std::ssize(map); ++i) {
    const int64_t position = i - before;
    if (mode == PadMode::kConstant) {
      map[i] = position >= 0 && position < size ? position : kOutside;
    } else {
      map[i] = first + repeated_position(mode, position - first, kept);
    }
  }
  return map;
}

void run_pad(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const Tensor& input = inputs[0];
  const PadMode mode = pad_mode(node);
  const std::vector<int64_t> amounts = pad_amounts(node, InputFacts(inputs)).value();
  std::vector<AxisMap> maps(input.rank());
  for (size_t axis = 0; axis < maps.size(); ++axis) {
    maps[axis] = padded_axis(mode, input.shape()[axis], amounts[axis], amounts[axis + maps.size()]);
  }
  const Tensor filler = mode == PadMode::kConstant && inputs.find(2) != nullptr
                            ? inputs[2]
                            : scalar_of(input.type(), attribute<float>(node, "value"));
  copy_mapped(input, maps, filler, outputs[0]);
}

/// Some exporters write the list as a matrix of one row.
std::optional<std::vector<int64_t>> listed_pads(const Node& node, Inputs<Fact> inputs) {
  const Fact* pads = inputs.find(1);
  Fact row;
  if (pads != nullptr && pads->dims && pads->rank() == 2 && !pads->dims->front().differs_from(1)) {
    row = *pads;
    row.dims = Dims{pads->dims->back()};
    pads = &row;
  }
  const std::array<const Fact*, 2> flattened{&inputs[0], pads};
  return integer_list(node, Inputs<Fact>(flattened), "pads", 1, 11);
}

}  // namespace

std::optional<std::vector<int64_t>> pad_amounts(const Node& node, Inputs<Fact> inputs) {
  // Beyond any tensor's size, and small enough that sums of amounts and sizes cannot overflow.
  constexpr int64_t kLargestAmount = int64_t{1} << 60;
  const auto pads = listed_pads(node, inputs);
  const auto named_axes = integer_list(node, inputs, "axes", 3, 18);
  if (!pads || !named_axes || !inputs[0].dims) return std::nullopt;

  const int rank = inputs[0].rank();
  const std::vector<int> axes =
      axes_or_first(*named_axes, inputs.find(3) != nullptr ? 0 : rank, rank);
  if (pads->size() != 2 * axes.size()) {
    fail(ErrorKind::kRuntime, "pads {} must have two amounts for each of {} axes", to_string(*pads),
         axes.size());
  }
  if (std::ranges::any_of(*pads,
                          [](int64_t n) { return n < -kLargestAmount || n > kLargestAmount; })) {
    fail(ErrorKind::kRuntime, "pads {} are out of range", to_string(*pads));
  }
  std::vector<int64_t> amounts(size_t{2} * rank, 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    amounts[axes[i]] = (*pads)[i];
    amounts[axes[i] + rank] = (*pads)[i + axes.size()];
  }
  return amounts;
}

std::span<const Operator> padding_operators() {
  static const std::vector<Operator> kOperators = {
      {.name = "Pad",
       .since = 2,
       .revisions = {11, 13, 18, 19, 21, 23, 24, 25},
       .inputs = {1, 4},
       .attributes = {{"mode", "constant"},
                      AttributeSchema("pads", AttributeType::kIntList).before(11),
                      AttributeSchema("value", 0.0F).before(11)},
       .types = kTensorTypes,
       .infer = infer_pad,
       .reference = run_pad},
  };
  return kOperators;
}

}  // namespace pellucid
