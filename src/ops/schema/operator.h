#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <span>
#include <string_view>
#include <vector>

#include "core/tensor/element_types.h"
#include "graph/node.h"
#include "ops/schema/attribute_schema.h"
#include "ops/schema/traits.h"
#include "ops/shapes/fact.h"

namespace pellucid {

/// A node's inputs, some of which may be left out.
template <typename T>
class Inputs {
 public:
  Inputs() = default;
  explicit Inputs(std::span<const T* const> items) : items_(items) {}

  size_t size() const { return items_.size(); }
  /// Null when the input is left out.
  const T* find(size_t index) const { return index < items_.size() ? items_[index] : nullptr; }
  /// An input that is present.
  const T& operator[](size_t index) const { return *items_[index]; }

 private:
  std::span<const T* const> items_;
};

/// Checks a node's inputs and attributes, and fills in what follows for its outputs (one Fact for
/// each of node.outputs). Given every input's value, it must give concrete outputs. It is the only
/// check before a kernel runs: kernels trust the shapes and types that it accepts.
using ShapeRule = void (*)(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs);

/// The plain implementation: constant folder, fallback, and oracle for the fast kernels. Outputs
/// arrive allocated as the shape rule described them, one for each of node.outputs.
using ReferenceKernel = void (*)(const Node& node, Inputs<Tensor> inputs,
                                 std::span<Tensor> outputs);

/// A kernel that is bound to its node. Several threads may call it at once.
using Kernel = std::function<void(Inputs<Tensor> inputs, std::span<Tensor> outputs)>;

/// Arithmetic operations by the direct method, from concrete facts. A multiply-add counts as two.
using CostRule = int64_t (*)(const Node& node, Inputs<Fact> inputs, std::span<const Fact> outputs);

inline constexpr std::string_view kMlDomain = "ai.onnx.ml";
/// onnxruntime's own operators. Those that the registry lacks are translated on loading.
inline constexpr std::string_view kMicrosoftDomain = "com.microsoft";

struct Arity {
  static constexpr int kAny = std::numeric_limits<int>::max();
  int least = 1;
  int most = 1;
};

/// The one definition of an operator, for all its versions: rules and kernels read node.opset.
struct Operator {
  std::string_view name;
  /// "" is the default ONNX domain.
  std::string_view domain;
  /// The first opset in which it is defined as implemented.
  int since = 1;
  /// The later opsets that revised it. A test holds these, and the next three, against the
  /// standard.
  std::vector<int> revisions;
  /// The first `least` are present. The shape rule asks for those that follow an optional one.
  Arity inputs;
  Arity outputs;
  /// A model that gives it any other is refused.
  std::vector<AttributeSchema> attributes;
  Trait traits = Trait::kNone;
  /// Allowed for the first input.
  TypeSet types = kRunnableTypes;
  ShapeRule infer = nullptr;
  /// An operator has one of these two, unless it runs a subgraph, which is the runtime's job.
  ReferenceKernel reference = nullptr;
  /// For a kernel with tables or state. A session calls it once; the node outlives the result.
  Kernel (*prepare)(const Node& node) = nullptr;
  /// Null for operators that only move data.
  CostRule flops = nullptr;
  /// The kernel sees float16 and bfloat16 tensors as float32.
  bool computes_in_float32 = false;
  /// The kernel assigns its outputs, which arrive undefined, and its rule need not make them
  /// concrete. For containers, and for sizes that only the work reveals. Excludes
  /// `computes_in_float32`.
  bool makes_outputs = false;
  /// Whether the node's results differ from run to run. Null for never.
  bool (*is_random)(const Node& node) = nullptr;

  // For a definition that a family's shared function begins.
  Operator revised_in(std::initializer_list<int> opsets) const;
  Operator with(std::initializer_list<AttributeSchema> more) const;
  Operator with(Trait more) const;

  bool has_kernel() const { return reference != nullptr || prepare != nullptr; }
  /// Whether the node may be computed before the run, or once for several that are alike.
  bool is_foldable(const Node& node) const {
    return has_kernel() && !makes_outputs && (is_random == nullptr || !is_random(node));
  }
};

}  // namespace pellucid
