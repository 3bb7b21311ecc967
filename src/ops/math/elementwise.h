#pragma once

// What the elementwise operators share: their loops, and the broadcasting of two operands.

#include <optional>
#include <span>

#include "ops/math/arithmetic.h"
#include "ops/schema/operator.h"

namespace pellucid {

/// The shape of the first two inputs broadcast together. PRelu, and every operator before opset 7,
/// broadcasts only the second to the first.
std::optional<Dims> broadcast_operand_dims(const Node& node, Inputs<Fact> inputs);

/// The shape of all the inputs broadcast together.
std::optional<Dims> broadcast_input_dims(Inputs<Fact> inputs);

/// Two tensors of one shape.
struct Operands {
  Tensor a;
  Tensor b;
};
/// The first two inputs, broadcast to the shape of `output`.
Operands broadcast_operands(const Node& node, Inputs<Tensor> inputs, const Tensor& output);

/// For each input, its elements broadcast to the shape of `output`. Nothing unless the node is part
/// of a computation on shapes: small int32, int64 or bool tensors that are known only in part.
std::optional<std::vector<Dims>> broadcast_elements(const Node& node, Inputs<Fact> inputs,
                                                    const Fact& output);

/// y = function(x), where x has one of `types` and y the type that `function` returns.
template <typename TypeList, typename Function>
void map_elements(TypeList types, const Tensor& x, Tensor& y, Function function) {
  visit_type(types, x.type(), [&]<typename T>(T) {
    const T* from = x.values<T>().data();
    for (auto& to : y.values<decltype(function(T{}))>()) to = function(*from++);
  });
}

/// y = function(x) for floats, computed in double.
template <typename Function>
void map_reals(const Tensor& x, Tensor& y, Function function) {
  map_elements(kFloats, x, y, [&]<typename T>(T value) {
    return static_cast<T>(function(static_cast<double>(value)));
  });
}

/// y = function(a, b), where a and b have one of `types` and y the type that `function` returns.
template <typename TypeList, typename Function>
void zip_elements(TypeList types, const Operands& operands, Tensor& y, Function function) {
  visit_type(types, operands.a.type(), [&]<typename T>(const T&) {
    const T* a = operands.a.values<T>().data();
    const T* b = operands.b.values<T>().data();
    for (auto& to : y.values<decltype(function(T{}, T{}))>()) to = function(*a++, *b++);
  });
}

/// The kernel of an operator without attributes that applies `kFunction` to elements of `kTypes`.
template <const auto& kTypes, const auto& kFunction>
void map_kernel(const Node& /*node*/, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  map_elements(kTypes, inputs[0], outputs[0], kFunction);
}

/// The same for a function of reals.
template <double (*kFunction)(double)>
void real_kernel(const Node& /*node*/, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  map_reals(inputs[0], outputs[0], kFunction);
}

/// The same for two operands that broadcast.
template <const auto& kTypes, const auto& kFunction>
void zip_kernel(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  zip_elements(kTypes, broadcast_operands(node, inputs, outputs[0]), outputs[0], kFunction);
}

/// An operator with one output that takes one operation for each of its elements.
Operator elementwise(std::string_view name, int since, Arity inputs, TypeSet types, ShapeRule infer,
                     ReferenceKernel reference);

}  // namespace pellucid
