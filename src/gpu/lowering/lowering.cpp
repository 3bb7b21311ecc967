#include "gpu/lowering/lowering.h"

#include <algorithm>
#include <utility>

namespace pellucid::gpu {

bool Target::holds(std::string_view name) const {
  const Fact& fact = builder.fact(name);
  const int64_t count = element_count(fact.shape());
  return (kNarrowTypes | kRunnableTypes).contains(fact.type) && count > 0 && count <= kMostElements;
}

bool Target::holds_floats(std::string_view name) const {
  return builder.fact(name).type == ElementType::kFloat32 && holds(name);
}

Operand Target::row_major_input(std::string_view name) const {
  return builder.input(name, row_major(builder.fact(name).rank()));
}

Operand Target::output_of(const Node& node) const {
  return builder.output(node.outputs[0], row_major(builder.fact(node.outputs[0]).rank()));
}

Operand Target::copied(const Operand& operand) const {
  Operand copy = builder.scratch(operand.shape, operand.type);
  builder.emit_copy(operand, copy);
  return copy;
}

Operand Target::for_library(const Operand& operand) const {
  const bool fits = operand.is_row_major() && operand.address.byte_offset % kLibraryAlignment == 0;
  return fits ? operand : copied(operand);
}

void Target::emit(std::shared_ptr<const Routine> routine, Address output,
                  const Addresses& inputs) const {
  const auto bytes = static_cast<int64_t>(routine->workspace_bytes());
  const Address workspace =
      bytes == 0 ? Address{} : builder.scratch({bytes}, ElementType::kUint8).address;
  builder.emit(action_of(std::move(routine), output, inputs, workspace));
}

Action action_of(std::shared_ptr<const Routine> routine, Address output, const Addresses& inputs,
                 Address workspace) {
  return [=, routine = std::move(routine)](const Frame& frame) {
    Pointers at{.output = frame.at<void>(output), .workspace = frame.at<void>(workspace)};
    for (size_t i = 0; i < inputs.size(); ++i) at.inputs[i] = frame.at<void>(inputs[i]);
    routine->enqueue(*frame.stream, at);
  };
}

std::optional<Walk> walk_of(std::span<const Layout> layouts, const AxisOrder& order) {
  const Layout& first = layouts.front();
  if (first.size() > kMostElements) return std::nullopt;
  Walk walk{{.count = static_cast<uint32_t>(first.size())}, std::vector<Steps>(layouts.size())};
  Grid& grid = walk.grid;
  for (size_t i = order.size(); i-- > 0;) {
    const int axis = order[i];
    int64_t size = first.shape[axis];
    if (size == 1) continue;
    const auto continues = [&](const Layout& layout, const Steps& steps) {
      return layout.strides[axis] == steps[grid.axes - 1] * grid.sizes[grid.axes - 1].value();
    };
    if (grid.axes > 0 && std::ranges::equal(layouts, walk.steps, continues)) {
      size *= grid.sizes[grid.axes - 1].value();
    } else if (grid.axes == kMostAxes) {
      return std::nullopt;
    } else {
      for (size_t k = 0; k < layouts.size(); ++k)
        walk.steps[k][grid.axes] = layouts[k].strides[axis];
      ++grid.axes;
    }
    grid.sizes[grid.axes - 1] = Divisor(size);
  }
  return walk;
}

std::optional<std::array<Window, 2>> planar_window(std::span<const WindowAxis> axes) {
  if (axes.empty() || axes.size() > 2) return std::nullopt;
  // No tap lies further out than the sum of these.
  constexpr int64_t kFarthest = kMostElements / 8;
  std::array<Window, 2> planar;
  for (size_t i = 0; i < axes.size(); ++i) {
    const auto& [input, output, kernel, stride, dilation, pad_begin, pad_end] = axes[i];
    if (std::max({input, output, kernel, stride, dilation, pad_begin, pad_end}) > kFarthest ||
        std::max(output * stride, kernel * dilation) > kFarthest ||
        std::min(pad_begin, pad_end) < 0) {
      return std::nullopt;
    }
    const auto narrow = [](auto... sizes) { return Window{static_cast<int>(sizes)...}; };
    planar[2 - axes.size() + i] =
        narrow(input, output, kernel, stride, dilation, pad_begin, pad_end);
  }
  return planar;
}

}  // namespace pellucid::gpu
