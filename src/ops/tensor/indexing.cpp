// Operators that pick elements by their positions, or find positions.

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "core/fail.h"
#include "core/numeric/convert.h"
#include "ops/schema/families.h"
#include "ops/shapes/rules.h"
#include "ops/tensor/elements.h"
#include "ops/tensor/movement.h"

namespace pellucid {
namespace {

int gathered_axis(const Node& node, int rank) {
  return normalize_axis(attribute<int64_t>(node, "axis"), rank);
}

/// The indices, brought from [-size, size) into [0, size).
std::vector<int64_t> checked_positions(const Tensor& indices, int64_t size) {
  std::vector<int64_t> positions = to_integers(indices);
  for (int64_t& position : positions) {
    if (position < -size || position >= size) {
      fail(ErrorKind::kInvalidArgument, "index {} is out of range for an axis of size {}", position,
           size);
    }
    if (position < 0) position += size;
  }
  return positions;
}

void run_gather(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const Tensor& data = inputs[0];
  const AroundAxis shape = around_axis(data.shape(), gathered_axis(node, data.rank()));
  const std::vector<int64_t> positions = checked_positions(inputs[1], shape.size);
  visit_storage(data.type(), [&]<typename T>(const T&) {
    T* to = reinterpret_cast<T*>(outputs[0].data());
    for (int64_t row = 0; row < shape.outer; ++row) {
      const T* from = reinterpret_cast<const T*>(data.data()) + row * shape.size * shape.inner;
      if (shape.inner == 1) {
        for (const int64_t position : positions) *to++ = from[position];
        continue;
      }
      for (const int64_t position : positions) {
        to = std::copy_n(from + position * shape.inner, shape.inner, to);
      }
    }
  });
}

void infer_gather(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const Fact& data = inputs[0];
  const Fact& indices = inputs[1];
  require_type(indices, kIndexTypes, "the indices");
  outputs[0].type = data.type;
  if (!data.dims || !indices.dims) return;
  Dims& dims = outputs[0].dims.emplace(*data.dims);
  const auto place = dims.erase(dims.begin() + gathered_axis(node, data.rank()));
  dims.insert(place, indices.dims->begin(), indices.dims->end());
  carry_elements(node, inputs, 1, run_gather, outputs);
}

void infer_gather_elements(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const Fact& data = inputs[0];
  const Fact& indices = inputs[1];
  require_type(indices, kIndexTypes, "the indices");
  outputs[0] = {.type = data.type, .dims = indices.dims};
  if (!data.dims || !indices.dims) return;
  require_rank(indices, data.rank(), "the tensor of indices");
  const int gathered = gathered_axis(node, data.rank());
  for (int axis = 0; axis < data.rank(); ++axis) {
    const Dim wanted = (*indices.dims)[axis];
    const Dim size = (*data.dims)[axis];
    if (axis != gathered && wanted.differs_from(size) && wanted.number() > size.number()) {
      fail(ErrorKind::kRuntime, "indices of shape {} exceed data of shape {} along axis {}",
           to_string(*indices.dims), to_string(*data.dims), axis);
    }
  }
}

void run_gather_elements(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const Tensor& data = inputs[0];
  const int axis = gathered_axis(node, data.rank());
  const std::vector<int64_t> positions = checked_positions(inputs[1], data.shape()[axis]);
  Strides strides = row_major_strides(data.shape());
  const int64_t axis_stride = std::exchange(strides[axis], 0);
  visit_storage(data.type(), [&]<typename T>(const T&) {
    const T* from = reinterpret_cast<const T*>(data.data());
    T* to = reinterpret_cast<T*>(outputs[0].data());
    Shape index(data.rank(), 0);
    for (const int64_t position : positions) {
      *to++ = from[std::inner_product(index.begin(), index.end(), strides.begin(),
                                      position * axis_stride)];
      next_index(index, outputs[0].shape());
    }
  });
}

void infer_trilu(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  require_least_rank(inputs[0], 2, "the input");
  if (const Fact* diagonal = inputs.find(1)) {
    require_type(*diagonal, kIndexTypes, "k");
    require_one_element(*diagonal, "k");
  }
  same_as_input(node, inputs, outputs);
}

void run_trilu(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const Tensor& input = inputs[0];
  const auto [matrices, rows, columns] = around_axis(input.shape(), input.rank() - 2);
  const int64_t k = inputs.find(1) != nullptr ? to_integers(inputs[1])[0] : 0;
  const int64_t diagonal = std::clamp(k, -rows, columns);
  const bool upper = attribute<bool>(node, "upper");

  fill_with(scalar_of(input.type(), 0), outputs[0]);
  for (int64_t row = 0; row < matrices * rows; ++row) {
    // The upper triangle starts on the diagonal, and the lower one ends after it.
    const int64_t edge = std::clamp<int64_t>(row % rows + diagonal + (upper ? 0 : 1), 0, columns);
    const int64_t start = row * columns + (upper ? edge : 0);
    copy_elements(input, start, outputs[0], start, upper ? columns - edge : edge);
  }
}

Tensor non_zero_mask(const Tensor& tensor) {
  if (tensor.type() != ElementType::kString) return convert(tensor, ElementType::kBool);
  Tensor mask(ElementType::kBool, tensor.shape());
  std::ranges::transform(tensor.values<std::string>(), mask.values<bool>().begin(),
                         [](const std::string& text) { return !text.empty(); });
  return mask;
}

void infer_non_zero(const Node& /*node*/, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const Fact& input = inputs[0];
  Dims dims(2);
  if (input.dims) dims[0] = input.rank();
  if (input.value) {
    const Tensor mask = non_zero_mask(*input.value);
    dims[1] = std::ranges::count(mask.values<bool>(), true);
  }
  outputs[0] = {.type = ElementType::kInt64, .dims = std::move(dims)};
}

void run_non_zero(const Node& /*node*/, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const Tensor mask = non_zero_mask(inputs[0]);
  const std::span<int64_t> result = outputs[0].values<int64_t>();
  const int64_t count = outputs[0].shape()[1];
  int64_t found = 0;
  Shape index(mask.rank(), 0);
  for (const bool is_set : mask.values<bool>()) {
    if (is_set) {
      for (size_t axis = 0; axis < index.size(); ++axis) result[axis * count + found] = index[axis];
      if (++found == count) break;
    }
    next_index(index, mask.shape());
  }
}

}  // namespace

std::span<const Operator> indexing_operators() {
  static const std::vector<Operator> kOperators = {
      {.name = "Gather",
       .revisions = {11, 13},
       .inputs = {2, 2},
       .attributes = {{"axis", 0}},
       .traits = Trait::kSelects,
       .types = kTensorTypes,
       .infer = infer_gather,
       .reference = run_gather},
      {.name = "GatherElements",
       .since = 11,
       .revisions = {13},
       .inputs = {2, 2},
       .attributes = {{"axis", 0}},
       .types = kTensorTypes,
       .infer = infer_gather_elements,
       .reference = run_gather_elements},
      {.name = "Trilu",
       .since = 14,
       .inputs = {1, 2},
       .attributes = {{"upper", 1}},
       .types = kTensorTypes,
       .infer = infer_trilu,
       .reference = run_trilu},
      {.name = "NonZero",
       .since = 9,
       .revisions = {13},
       .traits = Trait::kDiscontinuous,
       .types = kTensorTypes,
       .infer = infer_non_zero,
       .reference = run_non_zero},
  };
  return kOperators;
}

}  // namespace pellucid
