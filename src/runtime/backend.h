#pragma once

#include <string_view>

#include "graph/node.h"
#include "runtime/operand.h"

namespace pellucid {

class PlanBuilder;

/// Turns nodes into actions for one kind of device.
class Backend {
 public:
  virtual ~Backend() = default;

  /// ONNX Runtime's name for the device, such as "CPUExecutionProvider".
  virtual std::string_view provider() const = 0;

  /// Plans a node whose outputs are not all empty. Returns false, having planned nothing, when it
  /// has no kernel for it: a fused node then runs as its body, any other on its reference kernel.
  virtual bool lower(const Node& node, PlanBuilder& builder) const = 0;

  /// Copies between two operands of one type and shape, whatever their strides.
  virtual Action copy(const Operand& from, const Operand& to) const = 0;
};

}  // namespace pellucid
