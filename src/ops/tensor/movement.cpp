#include "ops/tensor/movement.h"

#include <algorithm>
#include <numeric>

#include "core/fail.h"
#include "core/numeric/convert.h"
#include "core/system/limits.h"
#include "ops/shapes/broadcast.h"
#include "ops/shapes/rules.h"
#include "ops/tensor/elements.h"

namespace pellucid {
namespace {

bool is_short(const Fact& fact) {
  // Far above any real rank.
  constexpr int64_t kMostCarriedElements = 64;
  return fact.is_concrete() && size_of(fact) <= kMostCarriedElements;
}

bool has_elements_to_carry(Inputs<Fact> inputs, size_t data_inputs) {
  if (!kIndexTypes.kSet.contains(inputs[0].type)) return false;
  bool some_known = false;
  bool all_known = true;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Fact* input = inputs.find(i);
    if (input == nullptr) continue;
    if (i >= data_inputs ? !input->value : !is_short(*input)) return false;
    some_known |= i < data_inputs && (input->value || input->elements);
    all_known &= input->value.has_value();
  }
  return some_known && !all_known;
}

}  // namespace

std::optional<Dims> listed_dims(const Fact& list, std::string_view what) {
  require_type(list, kIndexTypes, what);
  if (list.dims && list.rank() > 1) require_rank(list, 1, what);
  if (list.value) require_allowed_rank(list.value->size(), ErrorKind::kRuntime);
  return known_elements(list);
}

std::vector<int> axes_or_first(std::span<const int64_t> axes, size_t count, int rank) {
  if (!axes.empty()) return normalize_axes(axes, rank);
  Shape first(count);
  std::iota(first.begin(), first.end(), 0);
  return normalize_axes(first, rank);
}

void carry_elements(const Node& node, Inputs<Fact> inputs, size_t data_inputs,
                    ReferenceKernel kernel, std::span<Fact> outputs) {
  if (!has_elements_to_carry(inputs, data_inputs) || !std::ranges::all_of(outputs, is_short)) {
    return;
  }
  if (std::ranges::all_of(outputs, [](const Fact& output) { return size_of(output) == 0; })) return;

  // The kernel moves each element's place in `elements` instead of the element.
  Dims elements;
  std::vector<Tensor> arguments(inputs.size());
  std::vector<const Tensor*> pointers(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs.find(i) == nullptr) continue;
    pointers[i] = &arguments[i];
    if (i >= data_inputs) {
      arguments[i] = inputs[i].value.value();
      continue;
    }
    arguments[i] = Tensor(ElementType::kInt64, inputs[i].shape());
    const std::span<int64_t> places = arguments[i].values<int64_t>();
    std::iota(places.begin(), places.end(), std::ssize(elements));
    const Dims known = known_elements(inputs[i]).value();
    elements.insert(elements.end(), known.begin(), known.end());
  }
  std::vector<Tensor> results;
  results.reserve(outputs.size());
  for (const Fact& output : outputs) results.emplace_back(ElementType::kInt64, output.shape());
  try {
    kernel(node, Inputs<Tensor>(pointers), results);
  } catch (const Error&) {
    return;  // An index is out of range, which only a run that reaches the node may report.
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    Dims& carried = outputs[i].elements.emplace();
    for (const int64_t place : results[i].values<int64_t>()) carried.push_back(elements[place]);
  }
}

void copy_input(const Node& /*node*/, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  if (inputs[0].data() == outputs[0].data()) return;
  copy_elements(inputs[0], 0, outputs[0], 0, inputs[0].size());
}

void fill_with(const Tensor& value, Tensor& target) { broadcast_into(value.reshaped({}), target); }

void copy_strided(const Tensor& source, int64_t start, std::span<const int64_t> shape,
                  std::span<const int64_t> strides, Tensor& target) {
  if (target.size() == 0) return;
  // The last axes form one run for as long as a single step walks through them.
  size_t outer_rank = shape.size();
  int64_t run = 1;
  int64_t step = 1;
  for (; outer_rank > 0; --outer_rank) {
    const size_t axis = outer_rank - 1;
    if (run == 1) step = strides[axis];
    if (shape[axis] != 1 && strides[axis] != run * step) break;
    run *= shape[axis];
  }
  visit_storage(source.type(), [&]<typename T>(const T&) {
    T* to = reinterpret_cast<T*>(target.data());
    Shape index(outer_rank, 0);
    do {
      const T* from = reinterpret_cast<const T*>(source.data()) +
                      std::inner_product(index.begin(), index.end(), strides.begin(), start);
      if (step == 1) {
        std::copy_n(from, run, to);
      } else {
        for (int64_t i = 0; i < run; ++i) to[i] = from[i * step];
      }
      to += run;
    } while (next_index(index, shape));
  });
}

void copy_mapped(const Tensor& source, std::span<const AxisMap> maps, const Tensor& filler,
                 Tensor& target) {
  if (target.size() == 0) return;
  if (maps.empty()) return fill_with(source, target);
  const Strides strides = row_major_strides(source.shape());
  visit_storage(source.type(), [&]<typename T>(const T&) {
    const T* from = reinterpret_cast<const T*>(source.data());
    const T& outside = *reinterpret_cast<const T*>(filler.data());
    T* to = reinterpret_cast<T*>(target.data());
    Shape index(maps.size() - 1, 0);
    do {
      int64_t row = 0;
      bool inside = true;
      for (size_t axis = 0; axis < index.size(); ++axis) {
        const int64_t position = maps[axis][index[axis]];
        inside &= position != kOutside;
        row += position * strides[axis];
      }
      for (const int64_t position : maps.back()) {
        *to++ = inside && position != kOutside ? from[row + position] : outside;
      }
    } while (next_index(index, target.shape()));
  });
}

Tensor scalar_of(ElementType type, double value) {
  // A string's zero is the empty string.
  if (type == ElementType::kString && value == 0) return {type, {}};
  return convert(Tensor::of<double>({}, {value}), type);
}

AroundAxis around_axis(std::span<const int64_t> shape, int axis) {
  return {element_count(shape.first(axis)), shape[axis], element_count(shape.subspan(axis + 1))};
}

}  // namespace pellucid
