#include "gpu/lowering/gpu_backend.h"

#include <algorithm>
#include <array>

#include "gpu/lowering/lowering.h"
#include "ops/schema/fused.h"
#include "profile/step_kinds.h"

namespace pellucid {
namespace {

using namespace gpu;

struct Lowering {
  std::string_view op_type;
  bool (*lower)(const Node&, const Target&);
  /// Whether the first input and the output must be float32.
  bool needs_floats = true;
};

/// Any other operator is tried as an elementwise one.
constexpr auto kLowerings = std::to_array<Lowering>({
    {"AveragePool", lower_pool},
    {"Concat", lower_concat, false},
    {"Conv", lower_convolution},
    {fused::kConv, lower_convolution},
    {fused::kMatMul, lower_matmul},
    {"Gather", lower_gather, false},
    {"Gemm", lower_matmul},
    {"GlobalAveragePool", lower_reduction},
    {"GlobalMaxPool", lower_reduction},
    {"InstanceNormalization", lower_instance_norm},
    {fused::kLayerNorm, lower_layer_norm},
    {"LayerNormalization", lower_layer_norm},
    {"LogSoftmax", lower_softmax},
    {"MatMul", lower_matmul},
    {"MaxPool", lower_pool},
    {"RMSNormalization", lower_layer_norm},
    {"ReduceL1", lower_reduction},
    {"ReduceL2", lower_reduction},
    {"ReduceMax", lower_reduction},
    {"ReduceMean", lower_reduction},
    {"ReduceMin", lower_reduction},
    {"ReduceSum", lower_reduction},
    {"ReduceSumSquare", lower_reduction},
    {fused::kRmsNorm, lower_layer_norm},
    {"Softmax", lower_softmax},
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
        !target.holds(node.outputs[0]) || (!node.domain.empty() && !node.is_fused())) {
      return false;
    }
    const auto* found = std::ranges::find(kLowerings, node.op_type, &Lowering::op_type);
    if (found == kLowerings.end()) return lower_elementwise(node, target);
    const bool has_floats =
        target.holds_floats(node.inputs[0]) && target.holds_floats(node.outputs[0]);
    return (has_floats || !found->needs_floats) && found->lower(node, target);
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
