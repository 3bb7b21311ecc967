#include "c_api/custom/library_operator.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "c_api/custom/shape_function.h"
#include "core/fail.h"
#include "ops/shapes/rules.h"

namespace pellucid::c_api {
namespace {

/// A library's kernel for one node.
class LibraryKernel {
 public:
  LibraryKernel(Overload overload, OrtKernelInfo info, bool checks_types)
      : overload_(std::move(overload)), info_(std::move(info)), checks_types_(checks_types) {
    const OrtCustomOp& op = overload_.op();
    call_library([&] {
      if (reports_statuses() && op.create_kernel_v2 != nullptr) {
        throw_if_failed(op.create_kernel_v2(&op, info_.host->api, &info_, &state_));
      } else {
        state_ = op.create_kernel(&op, info_.host->api, &info_);
      }
    });
  }
  LibraryKernel(const LibraryKernel&) = delete;
  LibraryKernel& operator=(const LibraryKernel&) = delete;
  ~LibraryKernel() { overload_.op().destroy_kernel(state_); }

  void run(Inputs<Tensor> inputs, std::span<Tensor> outputs) const {
    if (checks_types_) {
      const std::string objection = overload_.objection_to(info_.node, InputFacts(inputs));
      if (!objection.empty()) fail(ErrorKind::kRuntime, "{}", objection);
    }
    OrtKernelContext context{.info = info_,
                             .inputs = std::vector<std::optional<OrtValue>>(inputs.size()),
                             .outputs = std::vector<std::optional<OrtValue>>(outputs.size())};
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs.find(i) != nullptr) context.inputs[i].emplace(Value(inputs[i]));
    }
    const OrtCustomOp& op = overload_.op();
    call_library([&] {
      if (reports_statuses() && op.compute_v2 != nullptr) {
        throw_if_failed(op.compute_v2(state_, &context));
      } else {
        op.compute(state_, &context);
      }
    });
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (const std::optional<OrtValue>& output = context.outputs[i]) {
        outputs[i] = output->tensor();
      } else if (overload_.is_optional_output(i) || !info_.node.has_output(i)) {
        outputs[i] = Tensor::optional({});
      } else {
        fail(ErrorKind::kRuntime, "the kernel has not written output {}", i);
      }
    }
  }

 private:
  bool reports_statuses() const { return overload_.op().version >= OrtCustomOp::kStatusesSince; }

  Overload overload_;
  /// Kernels keep pointers to it.
  OrtKernelInfo info_;
  /// Whether it was chosen without knowing every input's type.
  bool checks_types_;
  void* state_ = nullptr;
};

}  // namespace

std::vector<Fact> LibraryOperator::infer(const Node& node, Inputs<Fact> inputs,
                                         std::span<const Fact> declared) const {
  const Overload& overload = overload_for(node, inputs);
  std::vector<Fact> outputs = inferred_by(overload.op(), node, inputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    // From the surest to a guess. The kernel will write elements of this size.
    const std::array types{overload.output_type(i), outputs[i].type, declared[i].type,
                           overload.open_input_type(inputs)};
    const auto* known =
        std::ranges::find_if(types, [](ElementType type) { return kTensorTypes.contains(type); });
    outputs[i].type = known == types.end() ? ElementType::kUndefined : *known;
    if (!outputs[i].dims) outputs[i].dims = declared[i].dims;
  }
  return outputs;
}

Kernel LibraryOperator::make_kernel(const Node& node, Inputs<Fact> inputs,
                                    std::span<const Fact> outputs) const {
  const Overload& overload = overload_for(node, inputs);
  OrtKernelInfo info{.host = host_, .node = node, .first_opset = overload.first_opset()};
  bool is_guess = false;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Fact* input = inputs.find(i);
    is_guess |= input != nullptr && input->type == ElementType::kUndefined;
    info.input_types.push_back(type_info_of(input));
    std::optional<OrtValue>& constant = info.constants.emplace_back();
    if (input != nullptr && input->value) constant.emplace(Value(*input->value));
  }
  for (const Fact& output : outputs) info.output_types.push_back(type_info_of(&output));
  return std::bind_front(&LibraryKernel::run,
                         std::make_shared<LibraryKernel>(overload, std::move(info), is_guess));
}

const Overload& LibraryOperator::overload_for(const Node& node, Inputs<Fact> inputs) const {
  const Overload* newest = nullptr;
  std::string objections;
  for (const Overload& overload : overloads_) {
    const std::string objection = overload.objection_to(node, inputs);
    if (!objection.empty()) {
      objections += (objections.empty() ? "" : "; ") + objection;
    } else if (newest == nullptr || overload.first_opset() > newest->first_opset()) {
      newest = &overload;
    }
  }
  if (newest == nullptr) fail(ErrorKind::kInvalidGraph, "{}", objections);
  return *newest;
}

}  // namespace pellucid::c_api
