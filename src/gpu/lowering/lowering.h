#pragma once

// Turns nodes into work for a device. Each function follows Backend::lower(), and takes a node with
// one output. All that they write is row-major.

#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "gpu/device/device.h"
#include "gpu/device/work.h"
#include "gpu/lowering/gpu_backend.h"
#include "ops/shapes/window.h"
#include "runtime/plan/lowering.h"

namespace pellucid::gpu {

using Addresses = std::array<Address, kMostInputs>;

/// The plan being made, and the device that it will run on.
struct Target {
  PlanBuilder& builder;
  Device& device;
  GpuOptions options;

  Shape shape(std::string_view name) const { return builder.fact(name).shape(); }
  /// Whether a kernel can take this value: numbers, not none of them, and not too many.
  bool holds(std::string_view name) const;
  bool holds_floats(std::string_view name) const;

  Operand row_major_input(std::string_view name) const;
  Operand output_of(const Node& node) const;
  /// A row-major copy in the node's own memory.
  Operand copied(const Operand& operand) const;
  /// `operand`, or a copy of it, row-major and at an address that the libraries take.
  Operand for_library(const Operand& operand) const;

  /// Adds a routine to the node's step, with the workspace that it asks for.
  void emit(std::shared_ptr<const Routine> routine, Address output, const Addresses& inputs) const;
  /// The same for one of our own kernels.
  void emit(const Work& work, Address output, const Addresses& inputs) const {
    emit(device.prepare(work), output, inputs);
  }
};

Action action_of(std::shared_ptr<const Routine> routine, Address output, const Addresses& inputs,
                 Address workspace = {});

struct Walk {
  Grid grid;
  /// For each layout.
  std::vector<Steps> steps;
};

/// Visits layouts of one shape together, in `order`, merging the axes that all step through evenly.
/// Nothing when that leaves too many axes or elements for one launch.
std::optional<Walk> walk_of(std::span<const Layout> layouts, const AxisOrder& order);

/// A window over one or two axes as its vertical and horizontal parts. Nothing for more axes, or
/// for places that an int could not hold.
std::optional<std::array<Window, 2>> planar_window(std::span<const WindowAxis> axes);

Action make_copy(Device& device, const Operand& from, const Operand& to);

bool lower_concat(const Node& node, const Target& target);
bool lower_convolution(const Node& node, const Target& target);
bool lower_elementwise(const Node& node, const Target& target);
bool lower_gather(const Node& node, const Target& target);
bool lower_instance_norm(const Node& node, const Target& target);
bool lower_layer_norm(const Node& node, const Target& target);
bool lower_matmul(const Node& node, const Target& target);
bool lower_pool(const Node& node, const Target& target);
bool lower_reduction(const Node& node, const Target& target, Reduction::Kind kind);
bool lower_softmax(const Node& node, const Target& target);

}  // namespace pellucid::gpu
