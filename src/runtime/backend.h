#pragma once

#include <string_view>

#include "graph/node.h"
#include "runtime/plan/operand.h"

namespace pellucid {

class PlanBuilder;
namespace gpu {
class Device;
}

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

/// A back end for a device with memory of its own. It is offered each node first, and the host's
/// back end gets those that it turns down. Its actions only queue work on Frame::stream.
class Accelerator : public Backend {
 public:
  virtual gpu::Device& device() const = 0;
  /// Whether plans may be recorded and replayed.
  virtual bool records() const = 0;
};

}  // namespace pellucid
