#pragma once

// Steps that several translations share, each in the form that the model's opset has for it.

#include <cstdint>
#include <limits>
#include <string_view>
#include <vector>

#include "formats/onnxruntime/builder.h"

namespace pellucid::dialects {

inline constexpr int64_t kToTheEnd = std::numeric_limits<int64_t>::max();

/// `x` itself when `addend` is left out.
Value add(Builder& b, const Value& x, const Value& addend);
/// `x` itself when `factor` is 1.
Value scale(Builder& b, const Value& x, double factor);
/// `x` itself when it has the type.
Value cast(Builder& b, const Value& x, ElementType type);
Value clip(Builder& b, const Value& x, float least, float most);

Value reshape(Builder& b, const Value& x, const std::vector<int64_t>& shape);
Value transpose(Builder& b, const Value& x, const std::vector<int64_t>& order);
Value channels_first(Builder& b, const Value& x, int rank);
Value channels_last(Builder& b, const Value& x, int rank);
Value unsqueeze(Builder& b, const Value& x, const std::vector<int64_t>& axes);
Value slice(Builder& b, const Value& x, int64_t axis, int64_t start, int64_t end);
/// The entry `index` of the first axis.
Value entry(Builder& b, const Value& x, int64_t index);
/// An int64 scalar.
Value size_of_axis(Builder& b, const Value& x, int64_t axis);

/// ReduceMean or ReduceSum.
Value reduce(Builder& b, std::string_view op_type, const Value& x, const std::vector<int64_t>& axes,
             bool keeps_axes);

/// Conv or QLinearConv, with the foreign node's attributes.
Attributes convolution_attributes(const Builder& b);
/// MaxPool or AveragePool, with the foreign node's attributes.
Value pool(Builder& b, std::string_view op_type, const Value& x);

/// Applies the foreign node's attribute `activation`, if it has one.
Value activate(Builder& b, const Value& x);

/// (left - its zero point) (right - its zero point) `factor`, in the type of `factor`.
Value integer_gemm(Builder& b, const Value& left, const Value& right, const Value& left_zero,
                   const Value& right_zero, const Value& factor);

}  // namespace pellucid::dialects
