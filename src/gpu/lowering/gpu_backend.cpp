#include "gpu/lowering/gpu_backend.h"

#include <array>

#include "gpu/lowering/lowering.h"
#include "ops/schema/fused.h"
#include "ops/schema/operator_id.h"
#include "profile/step_kinds.h"

namespace pellucid {
namespace {

using namespace gpu;

template <Reduction::Kind kKind>
bool reduce(const Node& node, const Target& target) {
  return lower_reduction(node, target, kKind);
}

struct Lowering {
  OperatorId op;
  bool (*lower)(const Node&, const Target&);
  /// Whether the first input and the output must be float32.
  bool needs_floats = true;
};

/// The elementwise operators have their rows in formula.cpp.
constexpr auto kLowerings = std::to_array<Lowering>({
    {"AveragePool", lower_pool},
    {"Concat", lower_concat, false},
    {"Conv", lower_convolution},
    {"Gather", lower_gather, false},
    {"Gemm", lower_matmul},
    {"GlobalAveragePool", reduce<Reduction::Kind::kMean>},
    {"GlobalMaxPool", reduce<Reduction::Kind::kMax>},
    {"InstanceNormalization", lower_instance_norm},
    {"LayerNormalization", lower_layer_norm},
    {"LogSoftmax", lower_softmax},
    {"MatMul", lower_matmul},
    {"MaxPool", lower_pool},
    {"RMSNormalization", lower_layer_norm},
    {"ReduceL1", reduce<Reduction::Kind::kL1>},
    {"ReduceL2", reduce<Reduction::Kind::kL2>},
    {"ReduceMax", reduce<Reduction::Kind::kMax>},
    {"ReduceMean", reduce<Reduction::Kind::kMean>},
    {"ReduceMin", reduce<Reduction::Kind::kMin>},
    {"ReduceSum", reduce<Reduction::Kind::kSum>},
    {"ReduceSumSquare", reduce<Reduction::Kind::kSumOfSquares>},
    {"Softmax", lower_softmax},

    {fused::id(fused::kConv), lower_convolution},
    {fused::id(fused::kLayerNorm), lower_layer_norm},
    {fused::id(fused::kMatMul), lower_matmul},
    {fused::id(fused::kRmsNorm), lower_layer_norm},
});

class GpuBackend final : public Accelerator {
 public:
  GpuBackend(Device& device, GpuOptions options) : device_(device), options_(options) {}

  std::string_view provider() const override { return kCudaProvider; }
  Device& device() const override { return device_; }
  bool records() const override { return options_.use_graphs; }

  bool lower(const Node& node, PlanBuilder& builder) const override {
    const Target target{builder, device_, options_};
    if (!node.has_input(0) || !node.has_output(0) || !has_only_first_output(node) ||
        !target.holds(node.outputs[0])) {
      return false;
    }
    const Lowering* row = find_row(kLowerings, node);
    if (row == nullptr) return lower_elementwise(node, target);
    const bool has_floats =
        target.holds_floats(node.inputs[0]) && target.holds_floats(node.outputs[0]);
    return (has_floats || !row->needs_floats) && row->lower(node, target);
  }

  Action copy(const Operand& from, const Operand& to) const override {
    return make_copy(device_, from, to);
  }

 private:
  Device& device_;
  GpuOptions options_;
};

}  // namespace

std::shared_ptr<const Accelerator> make_gpu_backend(Device& device, GpuOptions options) {
  return std::make_shared<GpuBackend>(device, options);
}

}  // namespace pellucid
