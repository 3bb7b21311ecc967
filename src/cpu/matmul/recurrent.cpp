// RNN, GRU and LSTM. One GEMM gives what the inputs add to the gates at all times. Then each
// step adds the GEMM of the state, and applies the gates in place.

#include "ops/nn/recurrent.h"

#include <algorithm>
#include <limits>

#include "cpu/lowering.h"
#include "cpu/matmul/gemm.h"
#include "cpu/matmul/packing.h"
#include "cpu/movement/copy.h"

namespace pellucid::cpu {
namespace {

using kernels::Binary;
using kernels::Block;
using kernels::Source;
using Cell = Recurrence::Cell;
using enum Recurrence::Input;
using enum Recurrence::Output;

/// Sequences that go through time together. Enough to repay reading the weights.
constexpr int64_t kMostSequences = 2 * kTileRows;
/// A step's GEMM is done in strips of about this many columns.
constexpr int64_t kStripColumns = 128;
/// Fewer weights than this do not repay handing a part of each step to another thread.
constexpr int64_t kLeastSharedWeights = 48 << 10;
/// Weights that are not constant are read in place if a run uses them no more often than this.
constexpr int64_t kMostUsesInPlace = 2;

std::optional<kernels::Function> vector_function(const GateFunction& function) {
  using Kind = GateFunction::Kind;
  using kernels::Unary;
  switch (function.kind) {
    case Kind::kRelu:
      return {{Unary::kClamp, 0, std::numeric_limits<float>::infinity()}};
    case Kind::kTanh:
      return {{Unary::kTanh}};
    case Kind::kSigmoid:
      return {{Unary::kSigmoid}};
    case Kind::kLeakyRelu:
      return {{Unary::kLeakyRelu, function.alpha}};
    case Kind::kHardSigmoid:
      return {{Unary::kHardSigmoid, function.alpha, function.beta}};
    case Kind::kElu:
      return {{Unary::kElu, function.alpha}};
    case Kind::kSoftplus:
      return {{Unary::kSoftplus}};
    default:
      return std::nullopt;
  }
}

Source read(const Block& block) { return {block.data, block.stride}; }

/// A GRU's gates are multiplied separately, so each has a matrix of its own.
int64_t matrices_of(const Recurrence& how) { return how.cell == Cell::kGru ? how.gates : 1; }

/// y = x times the transpose of the dense `weights`, + bias, which may be null. With `adds`, y +=
/// that.
void multiply_in_place(const kernels::Kernels& kernels, Source x, const float* weights,
                       int64_t depth, const float* bias, bool adds, const Block& y) {
  for (int64_t r = 0; r < y.rows; ++r) {
    float* row = y.data + r * y.stride;
    kernels.dot_rows({weights, depth}, y.columns, depth, x.data + r * x.stride,
                     adds ? row : nullptr, row);
  }
  if (bias != nullptr) kernels.binary(Binary::kAdd, read(y), {bias}, y);
}

struct Layer {
  const kernels::Kernels& kernels;
  Recurrence how;
  std::vector<kernels::Function> functions;
  int64_t steps;
  int64_t batch;
  int64_t hidden;

  bool is_packed;
  Address weights;
  /// Of one matrix.
  Panels panels;
  std::vector<int64_t> depth_offsets;
  Address bias;
  Address peepholes;
  Address lengths;
  /// [directions, steps, batch, gates * hidden]
  Address gates;
  /// [directions, batch, hidden]. Only an LSTM has a cell; a GRU keeps a temporary there.
  Address state;
  Address cell;
  /// [steps, batch, directions, hidden], or nowhere.
  Address history;

  int64_t width() const { return how.gates * hidden; }
};

/// Takes some sequences from one time to the next, in one direction.
class Step {
 public:
  Step(const Layer& layer, const Frame& frame, Threads threads, int64_t direction, int64_t time,
       int64_t first, int64_t count)
      : layer_(layer),
        kernels_(layer.kernels),
        frame_(frame),
        threads_(threads),
        direction_(direction),
        is_odd_(time % 2 != 0),
        gates_(frame.at(layer.gates) +
               ((direction * layer.steps + time) * layer.batch + first) * layer.width()),
        h_{frame.at(layer.state) + (direction * layer.batch + first) * layer.hidden, layer.hidden,
           count, layer.hidden},
        c_{floats_at(frame, layer.cell, (direction * layer.batch + first) * layer.hidden),
           layer.hidden, count, layer.hidden} {}

  /// Returns the new state.
  Source run() const {
    if (layer_.how.cell == Cell::kLstm) {
      run_lstm();
    } else if (layer_.how.cell == Cell::kGru) {
      run_gru();
    } else {
      multiply(h_, 0, gate(0), true);
      activate(0, gate(0), h_);
    }
    return read(h_);
  }

 private:
  Block gate(int64_t index, int64_t count = 1) const {
    return {gates_ + index * layer_.hidden, layer_.width(), h_.rows, count * layer_.hidden};
  }

  /// y = x R + bias, or with `adds`, y += that.
  void multiply(const Block& x, int64_t matrix, const Block& y, bool adds) const {
    const Panels& panels = layer_.panels;
    const int64_t depth = layer_.hidden;
    const int64_t index = direction_ * matrices_of(layer_.how) + matrix;
    const float* bias =
        floats_at(frame_, layer_.bias, (2 * direction_ + 1) * layer_.width() + matrix * depth);
    if (!layer_.is_packed) {
      return multiply_in_place(kernels_, read(x),
                               frame_.at(layer_.weights) + index * y.columns * depth, depth, bias,
                               adds, y);
    }
    const float* weights = frame_.at(layer_.weights) + index * panels.padded_columns() * depth;
    const int64_t strip_panels = kStripColumns / kernels_.panel_columns;
    const int64_t strips = ceil_div(panels.count(), strip_panels);
    const int64_t shares = std::clamp<int64_t>(y.columns * depth / kLeastSharedWeights, 1,
                                               std::min<int64_t>(strips, threads_.count()));
    threads_.for_each(shares, [&](int64_t share, int) {
      const int64_t begin = strips * share / shares;
      const int64_t end = strips * (share + 1) / shares;
      for (int64_t i = begin; i < end; ++i) {
        // To and fro, so that a step starts with the weights that the last one left in the cache.
        const int64_t strip = is_odd_ ? begin + end - 1 - i : i;
        const int64_t column = panels.start(strip * strip_panels);
        const int64_t columns = panels.start((strip + 1) * strip_panels) - column;
        kernels_.multiply({.a = x.data,
                           .a_stride = x.stride,
                           .depth_offsets = layer_.depth_offsets.data(),
                           .depth = depth,
                           .b = weights + column * depth,
                           .c = {y.data + column, y.stride, y.rows, columns},
                           .epilogue = {.bias = bias == nullptr ? nullptr : bias + column,
                                        .residual = adds ? y.data + column : nullptr}});
      }
    });
  }

  void activate(int64_t which, const Block& x, const Block& y) const {
    const Recurrence& how = layer_.how;
    if (how.clip) kernels_.unary({kernels::Unary::kClamp, -*how.clip, *how.clip}, read(x), y);
    kernels_.unary(layer_.functions[direction_ * how.functions_per_direction() + which],
                   read(how.clip ? y : x), y);
  }

  /// y = share * x + (1 - share) * other. Overwrites x.
  void blend(const Block& share, const Block& x, const Block& other, const Block& y) const {
    kernels_.binary(Binary::kSub, read(x), read(other), x);
    kernels_.affine(read(x), read(share), read(other), y);
  }

  void run_gru() const {
    const Block update = gate(0);
    const Block reset = gate(1);
    const Block candidate = gate(2);
    multiply(h_, 0, update, true);
    multiply(h_, 1, reset, true);
    activate(0, gate(0, 2), gate(0, 2));
    if (layer_.how.linear_before_reset) {
      multiply(h_, 2, c_, false);
      kernels_.affine(read(c_), read(reset), read(candidate), candidate);
    } else {
      kernels_.binary(Binary::kMul, read(reset), read(h_), c_);
      multiply(c_, 2, candidate, true);
    }
    activate(1, candidate, candidate);
    blend(update, h_, candidate, h_);
  }

  void run_lstm() const {
    enum Gate { kInput, kOutput, kForget, kCandidate };
    const float* peepholes = floats_at(frame_, layer_.peepholes, 3 * direction_ * layer_.hidden);
    const auto open_with_peephole = [&](Gate index) {
      kernels_.affine(read(c_), {peepholes + index * layer_.hidden}, read(gate(index)),
                      gate(index));
      activate(0, gate(index), gate(index));
    };
    multiply(h_, 0, gate(0, 4), true);
    if (peepholes == nullptr) {
      activate(0, gate(0, 3), gate(0, 3));
    } else {
      open_with_peephole(kInput);
      open_with_peephole(kForget);
    }
    const Block candidate = gate(kCandidate);
    activate(1, candidate, candidate);
    if (layer_.how.couples_gates) {
      blend(gate(kInput), candidate, c_, c_);
    } else {
      kernels_.binary(Binary::kMul, read(gate(kInput)), read(candidate), candidate);
      kernels_.affine(read(c_), read(gate(kForget)), read(candidate), c_);
    }
    if (peepholes != nullptr) open_with_peephole(kOutput);
    activate(2, c_, h_);
    kernels_.binary(Binary::kMul, read(gate(kOutput)), read(h_), h_);
  }

  const Layer& layer_;
  const kernels::Kernels& kernels_;
  const Frame& frame_;
  Threads threads_;
  int64_t direction_;
  bool is_odd_;
  float* gates_;
  Block h_;
  Block c_;
};

/// Takes the sequences in [begin, end) through all times. One that is shorter stands still, and
/// gives zeros, at the times that it does not have.
void run_sequences(const Layer& layer, const Frame& frame, Threads threads, int64_t direction,
                   int64_t begin, int64_t end) {
  const int32_t* lengths = frame.at<const int32_t>(layer.lengths);
  const int64_t stride = layer.how.directions * layer.hidden;
  for (int64_t step = 0; step < layer.steps; ++step) {
    const int64_t time = layer.how.time_of(direction, step, layer.steps);
    const auto is_running = [&](int64_t row) { return lengths == nullptr || time < lengths[row]; };
    for (int64_t first = begin, count = 0; first < end; first += count) {
      float* y = floats_at(frame, layer.history,
                           (time * layer.batch + first) * stride + direction * layer.hidden);
      count = 1;
      if (!is_running(first)) {
        if (y != nullptr) std::fill_n(y, layer.hidden, 0.0F);
        continue;
      }
      while (first + count < end && is_running(first + count)) ++count;
      const Source state = Step(layer, frame, threads, direction, time, first, count).run();
      if (y != nullptr) layer.kernels.unary({}, state, {y, stride, count, layer.hidden});
    }
  }
}

void run_layer(const Layer& layer, const Frame& frame) {
  if (const int32_t* lengths = frame.at<const int32_t>(layer.lengths)) {
    require_lengths_within({lengths, static_cast<size_t>(layer.batch)}, layer.steps);
  }
  const int64_t groups = ceil_div(layer.batch, kMostSequences);
  const int64_t tasks = layer.how.directions * groups;
  // Threads take whole directions and groups, or where there is only one, parts of each step.
  const Threads within_step = tasks == 1 ? frame.threads : Threads(1);
  frame.threads.for_each(tasks, [&](int64_t task, int) {
    run_sequences(layer, frame, within_step, task / groups,
                  block_start(layer.batch, groups, task % groups),
                  block_start(layer.batch, groups, task % groups + 1));
  });
}

/// Packs W or R, as `parts` matrices for each direction.
Address plan_weights(std::string_view name, int64_t parts, const Target& target) {
  const Operand weights = packing_source(name, target);
  const int64_t columns = weights.shape[1] / parts;
  const Layout stack{{weights.shape[0], parts}, {weights.strides[0], columns * weights.strides[1]}};
  return plan_packing(
      name, weights,
      {offsets_of(stack), columns, weights.strides[1], weights.shape[2], weights.strides[2]},
      target);
}

bool repays_packing(std::string_view weights, const Operand& x, const Target& target) {
  return target.builder.weight(weights) || x.shape[0] * x.shape[1] > kMostUsesInPlace;
}

/// The inputs' share of the gates. `x` is [steps, batch, features].
Address plan_gates(const Node& node, const Operand& x, Address bias, const Target& target) {
  const Shape w = target.shape(node.inputs[kW]);
  const int64_t width = w[1];
  const std::optional<Layout> rows = x.reshaped({x.shape[0] * x.shape[1], w[2]});
  if (!repays_packing(node.inputs[kW], x, target) && rows && rows->strides[1] == 1) {
    const Address weights = target.row_major_input(node.inputs[kW]).address;
    const Address gates = target.builder.scratch({w[0], rows->shape[0], width}).address;
    target.builder.emit([=, &kernels = target.kernels](const Frame& frame) {
      const int64_t count = rows->shape[0];
      for (int64_t d = 0; d < w[0]; ++d) {
        multiply_in_place(kernels, {frame.at(x.address), rows->strides[0]},
                          frame.at(weights) + d * width * w[2], w[2],
                          floats_at(frame, bias, 2 * d * width), false,
                          {frame.at(gates) + d * count * width, width, count, width});
      }
    });
    return gates;
  }

  GemmBatch gemms{.columns = width,
                  .a = x.address,
                  .depth_offsets = offsets_of({{w[2]}, {x.strides[2]}}),
                  .b = plan_weights(node.inputs[kW], 1, target),
                  .c = target.builder.scratch({w[0], x.shape[0], x.shape[1], width}).address,
                  .c_stride = width,
                  .epilogue = {.bias = bias}};
  gemms.set_rows(leading(x, 1));
  const int64_t packed_size = w[2] * Panels(target.kernels, width).padded_columns();
  for (int64_t d = 0; d < w[0]; ++d) {
    gemms.members.push_back({0, d * packed_size, d * gemms.rows * width, 2 * d * width});
  }
  const Address gates = gemms.c;
  emit_gemms(std::move(gemms), target);
  return gates;
}

}  // namespace

bool lower_recurrent(const Node& node, const Target& target) {
  if (!target.holds_floats(node.inputs[kX]) || !target.holds_floats(node.inputs[kR])) return false;
  const Recurrence how(node);
  std::vector<kernels::Function> functions;
  for (const GateFunction& function : how.functions) {
    const std::optional<kernels::Function> tuned = vector_function(function);
    if (!tuned) return false;
    functions.push_back(*tuned);
  }

  PlanBuilder& builder = target.builder;
  const auto dense_input = [&](size_t input) {
    return node.has_input(input) ? target.row_major_input(node.inputs[input]).address : Address();
  };
  // Brings the batch to the second place, for X and for the states alike.
  const AxisOrder order = how.batch_first ? AxisOrder{1, 0, 2} : row_major(3);
  Operand x = builder.input(node.inputs[kX]);
  x = x.viewed(x.permuted(order));
  const int64_t batch = x.shape[1];
  const int64_t hidden = target.shape(node.inputs[kR])[2];
  const Address bias = dense_input(kBias);
  const Address peepholes = dense_input(kPeepholes);
  const Address lengths = dense_input(kLengths);

  const Shape state_shape{how.directions, batch, hidden};
  const auto plan_state = [&](size_t input, size_t output) {
    Operand state = node.has_output(output) ? builder.output(node.outputs[output], order)
                                            : builder.scratch(state_shape);
    state = state.viewed(Layout::dense(state_shape, row_major(3)));
    if (node.has_input(input)) {
      const Operand initial = builder.input(node.inputs[input]);
      builder.emit_copy(initial.viewed(initial.permuted(order)), state);
    } else {
      builder.emit_copy({Layout{}.broadcast(state_shape), state.type, zero_filler(builder)}, state);
    }
    return state.address;
  };
  // With the directions next to the units, joining the two is a view.
  const AxisOrder y_order = how.batch_first ? AxisOrder{1, 0, 2, 3} : AxisOrder{0, 2, 1, 3};

  const bool packs = repays_packing(node.inputs[kR], x, target);
  Layer layer{
      .kernels = target.kernels,
      .how = how,
      .functions = std::move(functions),
      .steps = x.shape[0],
      .batch = batch,
      .hidden = hidden,
      .is_packed = packs,
      .weights = packs ? plan_weights(node.inputs[kR], matrices_of(how), target) : dense_input(kR),
      .panels = Panels(target.kernels, how.gates / matrices_of(how) * hidden),
      .depth_offsets = offsets_of({{hidden}, {1}}),
      .bias = bias,
      .peepholes = peepholes,
      .lengths = lengths,
      .gates = plan_gates(node, x, bias, target),
      .state = plan_state(kInitialH, kLastH),
  };
  if (how.cell == Cell::kLstm) layer.cell = plan_state(kInitialC, kLastC);
  if (how.cell == Cell::kGru) layer.cell = builder.scratch(state_shape).address;
  if (node.has_output(kY)) layer.history = builder.output(node.outputs[kY], y_order).address;
  builder.emit([layer = std::move(layer)](const Frame& frame) { run_layer(layer, frame); });
  builder.name_kernel("recurrent");
  return true;
}

}  // namespace pellucid::cpu
