// The operators that pick a table's columns, or make new ones from them.

#include <atomic>
#include <cmath>
#include <cstring>

#include "cpu/classical/classical.h"
#include "cpu/classical/rows.h"
#include "ops/ml/scores.h"
#include "ops/ml/tables.h"
#include "ops/schema/arguments.h"

namespace pellucid::cpu {
namespace {

/// The step from each index to the next, if that is the same for all and not negative.
std::optional<int64_t> even_step(std::span<const int64_t> indices) {
  const int64_t step = indices.size() < 2 ? 1 : indices[1] - indices[0];
  const auto is_other = [=](int64_t a, int64_t b) { return b - a != step; };
  const bool is_even = step >= 0 && std::ranges::adjacent_find(indices, is_other) == indices.end();
  return is_even ? std::optional(step) : std::nullopt;
}

template <typename T>
Action gather_within_rows(const Operand& x, const Operand& y, std::span<const int64_t> wanted) {
  return [from = x.address, to = y.address, features = x.shape.back(),
          rows = x.size() / x.shape.back(),
          indices = std::vector(wanted.begin(), wanted.end())](const Frame& frame) {
    const int64_t count = std::ssize(indices);
    frame.threads.for_ranges(rows, ceil_div(kGrain, count), [&](int64_t begin, int64_t end, int) {
      T* picked = frame.at<T>(to) + begin * count;
      for (int64_t row = begin; row < end; ++row) {
        const T* sample = frame.at<T>(from) + row * features;
        for (const int64_t index : indices) *picked++ = sample[index];
      }
    });
  };
}

/// Finds categories that lie close together by their distance from the least.
class CategoryTable {
 public:
  static bool can_hold(std::span<const int64_t> categories) {
    constexpr int64_t kMostMagnitude = int64_t{1} << 24;
    constexpr int64_t kMostGaps = 4096;
    if (categories.empty()) return false;
    const auto [least, most] = std::ranges::minmax(categories);
    return least > -kMostMagnitude && most < kMostMagnitude &&
           most - least < kMostGaps + std::ssize(categories);
  }

  explicit CategoryTable(std::span<const int64_t> categories)
      : least_(std::ranges::min(categories)),
        positions_(std::ranges::max(categories) - least_ + 1, kNotFound) {
    for (int64_t i = 0; i < std::ssize(categories); ++i) positions_[categories[i] - least_] = i;
  }

  /// Drops a fraction, as Cast does.
  int64_t position(double value) const {
    constexpr double kBeyondAll = 1e9;
    const auto place = std::abs(value) < kBeyondAll ? static_cast<int64_t>(value) - least_ : -1;
    return place >= 0 && place < std::ssize(positions_) ? positions_[place] : kNotFound;
  }

 private:
  int64_t least_;
  std::vector<int64_t> positions_;
};

template <typename T>
struct OneHotAction {
  NodeRows rows;
  CategoryTable table;
  bool allows_unknown;

  void operator()(const Frame& frame) const {
    const T* x = frame.at<T>(rows.input().address);
    float* y = frame.at(rows.output(0).address);
    const int64_t width = rows.output(0).shape.back();
    std::atomic<bool> has_unknown = false;
    const auto encode = [&](int64_t first, int64_t count, int) {
      std::memset(y + first * width, 0, count * width * sizeof(float));
      for (int64_t i = first; i < first + count; ++i) {
        const int64_t position = table.position(static_cast<double>(x[i]));
        if (position != kNotFound) {
          y[i * width + position] = 1;
        } else if (!allows_unknown) {
          has_unknown = true;
        }
      }
    };
    for_each_block(frame, rows.input().size(), ceil_div(kGrain / 4, width), width, encode);
    if (has_unknown) rows.run_reference(frame, 0, rows.count());  // It names the value.
  }
};

struct RowProductAction {
  const kernels::Kernels& kernels;
  /// A matrix.
  Operand x;
  Address y;

  void multiply(const Frame& frame, int64_t begin, int64_t end) const {
    const int64_t length = x.shape[1];
    const int64_t row_stride = x.strides[0];
    const int64_t step = x.strides[1];
    const float* factors = frame.at(x.address) + begin * row_stride;
    float* products = frame.at(y);
    if (length == 2 && row_stride == 1) {
      return kernels.binary(kernels::Binary::kMul, {factors}, {factors + step},
                            {products + begin, 0, 1, end - begin});
    }
    for (int64_t row = begin; row < end; ++row, factors += row_stride) {
      double product = factors[0];
      for (int64_t k = 1; k < length; ++k) product *= factors[k * step];
      products[row] = static_cast<float>(product);
    }
  }

  void operator()(const Frame& frame) const {
    frame.threads.for_ranges(x.shape[0], ceil_div(kGrain, x.shape[1]),
                             [&](int64_t begin, int64_t end, int) { multiply(frame, begin, end); });
  }
};

}  // namespace

bool lower_feature_extractor(const Node& node, const Target& target) {
  PlanBuilder& builder = target.builder;
  const Tensor* known = builder.constant(node.inputs[1]);
  const Shape shape = target.shape(node.inputs[0]);
  if (known == nullptr || shape.size() < 2) return false;
  const std::span<const int64_t> indices = known->values<int64_t>();
  const auto [least, most] = std::ranges::minmax(indices);
  if (least < 0 || most >= shape.back()) return false;

  // Many nodes each pick a few columns of a narrow table. They share one copy that is transposed.
  constexpr int64_t kFewColumns = 4;
  constexpr int64_t kNarrowTable = 128;
  const bool by_columns = shape.size() == 2 && shape[0] > 1 && shape[1] <= kNarrowTable &&
                          std::ssize(indices) <= kFewColumns;
  const AxisOrder order = by_columns ? AxisOrder{1, 0} : row_major(static_cast<int>(shape.size()));
  const Operand x = builder.input(node.inputs[0], order);
  if (const auto step = even_step(indices)) {
    Layout picked{target.shape(node.outputs[0]), x.strides};
    picked.strides.back() *= *step;
    builder.alias(node.outputs[0], x.viewed(std::move(picked), indices[0] * x.strides.back()));
    builder.name_kernel(StepKind::kView);
    return true;
  }
  const Operand y = builder.output(node.outputs[0], order);
  if (by_columns) {
    const Layout column{{shape[0]}, {1}};
    for (int64_t i = 0; i < std::ssize(indices); ++i) {
      builder.emit_copy(x.viewed(column, indices[i] * shape[0]), y.viewed(column, i * shape[0]));
    }
  } else {
    visit_width(x.type, [&]<typename T>(T) { builder.emit(gather_within_rows<T>(x, y, indices)); });
  }
  builder.name_kernel("copy");
  return true;
}

bool lower_one_hot_encoder(const Node& node, const Target& target) {
  PlanBuilder& builder = target.builder;
  const ElementType type = builder.fact(node.inputs[0]).type;
  const std::span<const int64_t> categories = list_of<int64_t>(node, "cats_int64s");
  if (!kFeatureTypes.kSet.contains(type) || !CategoryTable::can_hold(categories)) return false;
  visit_type(kFeatureTypes, type, [&]<typename T>(T) {
    builder.emit(OneHotAction<T>{NodeRows(node, builder), CategoryTable(categories),
                                 attribute<bool>(node, "zeros")});
  });
  builder.name_kernel("one_hot");
  return true;
}

bool lower_row_products(const Node& node, const Target& target) {
  PlanBuilder& builder = target.builder;
  const Shape shape = target.shape(node.inputs[0]);
  const auto axes = reduced_axes(node, builder.input_facts(node));
  if (!axes || axes->size() != 1 || axes->front() != std::ssize(shape) - 1) return false;
  const Shape matrix{element_count(shape) / shape.back(), shape.back()};
  Operand x = builder.input(node.inputs[0]);
  if (!x.reshaped(matrix)) x = target.row_major_input(node.inputs[0]);
  const Operand y =
      builder.output(node.outputs[0], row_major(builder.fact(node.outputs[0]).rank()));
  builder.emit(RowProductAction{target.kernels, x.viewed(x.reshaped(matrix).value()), y.address});
  builder.name_kernel("reduce_rows");
  return true;
}

}  // namespace pellucid::cpu
