#include "ops/schema/apply.h"

#include <algorithm>
#include <string>

#include "core/fail.h"
#include "core/numeric/convert.h"
#include "core/system/limits.h"
#include "core/system/memory_budget.h"
#include "core/tensor/shape.h"
#include "ops/schema/kernel_memory.h"
#include "ops/shapes/rules.h"

namespace pellucid {
namespace {

void require_count(size_t count, Arity arity, std::string_view what) {
  if (count >= static_cast<size_t>(arity.least) && count <= static_cast<size_t>(arity.most)) return;
  std::string allowed = std::to_string(arity.least);
  if (arity.most != arity.least) {
    allowed += arity.most == Arity::kAny ? " or more" : fmt::format(" to {}", arity.most);
  }
  fail(ErrorKind::kInvalidGraph, "the number of {} must be {}, but is {}", what, allowed, count);
}

/// False when an input's type is unknown.
bool check_signature(const Operator& op, const Node& node, Inputs<Fact> inputs) {
  require_count(inputs.size(), op.inputs, "inputs");
  require_count(node.outputs.size(), op.outputs, "outputs");
  bool typed = true;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Fact* input = inputs.find(i);
    if (input == nullptr) {
      if (i < static_cast<size_t>(op.inputs.least) || op.inputs.most == Arity::kAny) {
        fail(ErrorKind::kInvalidGraph, "input {} is missing", i);
      }
    } else if (input->type == ElementType::kUndefined) {
      typed = false;
    } else if (!kValueTypes.contains(input->type)) {
      fail_unsupported_type(input->type);
    } else if (i == 0) {
      require_type(*input, op.types, "the first input");
    }
  }
  return typed;
}

/// Spares every later stage from shapes that no tensor can have.
void require_possible(const Dims& dims) {
  require_allowed_rank(dims.size(), ErrorKind::kRuntime);
  if (const std::optional<Shape> shape = to_numbers(dims)) {
    element_count(*shape);
  } else if (std::ranges::any_of(dims, [](Dim d) { return d.is_number() && d.number() < 0; })) {
    fail(ErrorKind::kRuntime, "shape {} has a negative size", to_string(dims));
  }
}

bool is_half(const Tensor& tensor) { return kHalfTypes.kSet.contains(tensor.type()); }

void run_widened(const Kernel& kernel, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  std::vector<Tensor> wide_inputs(inputs.size());
  std::vector<const Tensor*> pointers(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    pointers[i] = inputs.find(i);
    if (pointers[i] == nullptr || !is_half(inputs[i])) continue;
    wide_inputs[i] = convert(inputs[i], ElementType::kFloat32);
    pointers[i] = &wide_inputs[i];
  }
  std::vector<Tensor> wide_outputs(outputs.begin(), outputs.end());
  for (Tensor& output : wide_outputs) {
    if (is_half(output)) output = Tensor(ElementType::kFloat32, output.shape());
  }
  kernel(Inputs<Tensor>(pointers), wide_outputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (is_half(outputs[i])) convert_into(wide_outputs[i], outputs[i]);
  }
}

bool has_halves(Inputs<Tensor> inputs, std::span<const Tensor> outputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs.find(i) != nullptr && is_half(inputs[i])) return true;
  }
  return std::ranges::any_of(outputs, is_half);
}

}  // namespace

std::vector<Fact> apply_rule(const Operator& op, const Node& node, Inputs<Fact> inputs) {
  std::vector<Fact> outputs(node.outputs.size());
  if (!check_signature(op, node, inputs)) return outputs;
  try {
    op.infer(node, inputs, outputs);
  } catch (const std::exception&) {
    rethrow_caught_in("");
  }
  for (const Fact& output : outputs) {
    if (output.dims) require_possible(*output.dims);
  }
  return outputs;
}

Kernel bind_kernel(const Operator& op, const Node& node) {
  Kernel kernel = op.prepare != nullptr ? op.prepare(node)
                                        : Kernel(std::bind_front(op.reference, std::cref(node)));
  return
      [&op, &node, kernel = std::move(kernel)](Inputs<Tensor> inputs, std::span<Tensor> outputs) {
        const auto is_empty = [](const Tensor& output) { return output.size() == 0; };
        if (!op.makes_outputs && std::ranges::all_of(outputs, is_empty)) return;
        try {
          const TableScope scope;
          require_kernel_room(node, inputs, outputs);
          if (!op.makes_outputs && op.computes_in_float32 && has_halves(inputs, outputs)) {
            run_widened(kernel, inputs, outputs);
          } else {
            kernel(inputs, outputs);
          }
          count_new_strings(op, inputs, outputs);
        } catch (const std::exception&) {
          rethrow_caught_in("");
        }
      };
}

int64_t flops_of(const Operator& op, const Node& node, Inputs<Fact> inputs,
                 std::span<const Fact> outputs) {
  return op.flops != nullptr && node.has_output(0) ? op.flops(node, inputs, outputs) : 0;
}

std::vector<Tensor> allocate_outputs(const Node& node, std::span<const Fact> facts) {
  std::vector<Tensor> outputs(facts.size());
  for (size_t i = 0; i < facts.size(); ++i) {
    if (kContainers.contains(facts[i].type)) {
      outputs[i] = Tensor::sequence({});  // For the kernel, Identity's, to replace.
    } else if (facts[i].is_concrete()) {
      outputs[i] = Tensor(facts[i].type, facts[i].shape());
    } else if (node.has_output(i)) {
      fail(ErrorKind::kRuntime, "the inputs do not decide the shape of output {}", i);
    }
  }
  return outputs;
}

}  // namespace pellucid
