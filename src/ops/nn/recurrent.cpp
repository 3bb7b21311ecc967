// RNN, GRU and LSTM, computed in double, one sequence at a time.

#include "ops/nn/recurrent.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <numeric>
#include <vector>

#include "core/fail.h"
#include "ops/math/arithmetic.h"
#include "ops/schema/families.h"
#include "ops/shapes/optional_inputs.h"
#include "ops/shapes/rules.h"

namespace pellucid {
namespace {

using Cell = Recurrence::Cell;
using Kind = GateFunction::Kind;
using enum Recurrence::Input;
using enum Recurrence::Output;

struct NamedFunction {
  std::string_view name;
  /// How many of alpha and beta it takes.
  int parameters;
  GateFunction defaults;
};

constexpr auto kFunctions = std::to_array<NamedFunction>({
    {"Relu", 0, {Kind::kRelu}},
    {"Tanh", 0, {Kind::kTanh}},
    {"Sigmoid", 0, {Kind::kSigmoid}},
    {"Affine", 2, {Kind::kAffine, 1, 0}},
    {"LeakyRelu", 1, {Kind::kLeakyRelu, 0.01F}},
    {"ThresholdedRelu", 1, {Kind::kThresholdedRelu, 1}},
    {"ScaledTanh", 2, {Kind::kScaledTanh, 1, 1}},
    {"HardSigmoid", 2, {Kind::kHardSigmoid, 0.2F, 0.5F}},
    {"Elu", 1, {Kind::kElu, 1}},
    {"Softsign", 0, {Kind::kSoftsign}},
    {"Softplus", 0, {Kind::kSoftplus}},
});

/// Exporters differ in their capitals.
const NamedFunction& function_named(std::string_view name) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  for (const NamedFunction& function : kFunctions) {
    if (std::ranges::equal(function.name, name, {}, lower, lower)) return function;
  }
  fail(ErrorKind::kInvalidGraph, "attribute 'activations' has the unknown value '{}'", name);
}

std::vector<GateFunction> read_functions(const Node& node, std::span<const Kind> usual,
                                         int64_t directions) {
  std::vector<GateFunction> functions(usual.size() * directions);
  const auto* names = node.attributes.find<std::vector<std::string>>("activations");
  if (names == nullptr) {
    for (size_t i = 0; i < functions.size(); ++i) functions[i].kind = usual[i % usual.size()];
    return functions;
  }
  // RNN's default lists two, whatever the direction.
  if (names->size() != functions.size() && !(node.is("RNN") && names->size() == 2)) {
    fail(ErrorKind::kInvalidGraph, "attribute 'activations' must list {} functions, but lists {}",
         functions.size(), names->size());
  }
  const auto take = [&](std::string_view attribute, size_t& taken, float& parameter) {
    const auto* values = node.attributes.find<std::vector<float>>(attribute);
    if (values != nullptr && taken < values->size()) parameter = (*values)[taken++];
  };
  for (size_t i = 0, alphas = 0, betas = 0; i < functions.size(); ++i) {
    const NamedFunction& named = function_named((*names)[i]);
    functions[i] = named.defaults;
    if (named.parameters >= 1) take("activation_alpha", alphas, functions[i].alpha);
    if (named.parameters == 2) take("activation_beta", betas, functions[i].beta);
  }
  return functions;
}

double evaluate(const GateFunction& function, double x) {
  switch (function.kind) {
    case Kind::kRelu:
      return kMaximum(x, 0.0);
    case Kind::kTanh:
      return std::tanh(x);
    case Kind::kSigmoid:
      return 1 / (1 + std::exp(-x));
    case Kind::kAffine:
      return function.alpha * x + function.beta;
    case Kind::kLeakyRelu:
      return x < 0 ? function.alpha * x : x;
    case Kind::kThresholdedRelu:
      return x < function.alpha ? 0 : x;
    case Kind::kScaledTanh:
      return function.alpha * std::tanh(function.beta * x);
    case Kind::kHardSigmoid:
      return std::clamp(function.alpha * x + function.beta, 0.0, 1.0);
    case Kind::kElu:
      return x < 0 ? function.alpha * std::expm1(x) : x;
    case Kind::kSoftsign:
      return x / (1 + std::abs(x));
    case Kind::kSoftplus:
      return kMaximum(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
  }
  return x;
}

void infer_recurrent(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const Recurrence how(node);
  require_same_type_at(inputs, {kX, kW, kR, kBias, kInitialH, kInitialC, kPeepholes});
  const Dims x = dims_of_rank(&inputs[kX], 3, "X");
  const Dim steps = x[how.batch_first ? 1 : 0];
  const Dim batch = x[how.batch_first ? 0 : 1];
  const Dim directions = how.directions;
  const auto* given = node.attributes.find<int64_t>("hidden_size");
  if (given != nullptr && *given < 0) {
    fail(ErrorKind::kInvalidGraph, "attribute 'hidden_size' cannot be {}", *given);
  }
  const Dim hidden = given != nullptr ? Dim(*given) : dims_of_rank(&inputs[kR], 3, "R")[2];
  const Dims state =
      how.batch_first ? Dims{batch, directions, hidden} : Dims{directions, batch, hidden};
  require_dims(inputs.find(kW), {directions, hidden * how.gates, x[2]}, "W");
  require_dims(inputs.find(kR), {directions, hidden * how.gates, hidden}, "R");
  require_dims(inputs.find(kBias), {directions, hidden * (2 * how.gates)}, "B");
  require_dims(inputs.find(kLengths), {batch}, "sequence_lens");
  require_dims(inputs.find(kInitialH), state, "initial_h");
  require_dims(inputs.find(kInitialC), state, "initial_c");
  require_dims(inputs.find(kPeepholes), {directions, hidden * 3}, "P");
  if (const Fact* lengths = inputs.find(kLengths)) {
    require_type(*lengths, Types<int32_t>(), "sequence_lens");
  }

  for (Fact& output : outputs) output = {.type = inputs[kX].type, .dims = state};
  if (outputs.empty()) return;
  outputs[kY].dims = how.batch_first ? Dims{batch, steps, directions, hidden}
                                     : Dims{steps, directions, batch, hidden};
}

/// A node's weights, and how they turn one state into the next.
class Cells {
 public:
  Cells(const Recurrence& how, Inputs<Tensor> inputs)
      : how_(how),
        hidden_(inputs[kR].shape()[2]),
        width_(inputs[kW].shape()[2]),
        w_(to_doubles(inputs[kW])),
        r_(to_doubles(inputs[kR])),
        bias_(values_or_zeros(inputs.find(kBias), how.directions * 2 * how.gates * hidden_)),
        peepholes_(values_or_zeros(inputs.find(kPeepholes), 0)) {}

  void advance(int64_t direction, const double* x, double* h, double* c) const {
    const std::vector<double> before(h, h + hidden_);
    const int64_t rows = how_.gates * hidden_;
    const auto from_input = [&](int64_t gate, int64_t unit) {
      const int64_t row = gate * hidden_ + unit;
      return std::inner_product(x, x + width_, w_.data() + (direction * rows + row) * width_,
                                bias_[2 * direction * rows + row]);
    };
    const auto from_state = [&](const std::vector<double>& state, int64_t gate, int64_t unit) {
      const int64_t row = gate * hidden_ + unit;
      return std::inner_product(state.begin(), state.end(),
                                r_.data() + (direction * rows + row) * hidden_,
                                bias_[(2 * direction + 1) * rows + row]);
    };
    const auto sum = [&](int64_t gate, int64_t unit) {
      return from_input(gate, unit) + from_state(before, gate, unit);
    };
    const auto activate = [&](int64_t which, double value) {
      if (how_.clip) value = std::clamp<double>(value, -*how_.clip, *how_.clip);
      return evaluate(how_.functions[direction * how_.functions_per_direction() + which], value);
    };

    if (how_.cell == Cell::kSimple) {
      for (int64_t u = 0; u < hidden_; ++u) h[u] = activate(0, sum(0, u));
    } else if (how_.cell == Cell::kGru) {
      std::vector<double> resets(hidden_);
      std::vector<double> kept(hidden_);
      for (int64_t u = 0; u < hidden_; ++u) {
        resets[u] = activate(0, sum(1, u));
        kept[u] = resets[u] * before[u];
      }
      for (int64_t u = 0; u < hidden_; ++u) {
        const double recalled = how_.linear_before_reset ? resets[u] * from_state(before, 2, u)
                                                         : from_state(kept, 2, u);
        const double update = activate(0, sum(0, u));
        h[u] = (1 - update) * activate(1, from_input(2, u) + recalled) + update * before[u];
      }
    } else {
      for (int64_t u = 0; u < hidden_; ++u) {
        const auto gate = [&](int64_t index) {
          const int64_t at = (3 * direction + index) * hidden_ + u;
          return activate(0, sum(index, u) + (peepholes_.empty() ? 0 : peepholes_[at] * c[u]));
        };
        const double input = gate(0);
        const double forget = how_.couples_gates ? 1 - input : gate(2);
        c[u] = forget * c[u] + input * activate(1, sum(3, u));
        h[u] = gate(1) * activate(2, c[u]);
      }
    }
  }

 private:
  const Recurrence& how_;
  int64_t hidden_;
  int64_t width_;
  std::vector<double> w_;
  std::vector<double> r_;
  std::vector<double> bias_;
  std::vector<double> peepholes_;
};

void run_recurrent(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const Recurrence how(node);
  const Shape& shape = inputs[kX].shape();
  const int64_t steps = shape[how.batch_first ? 1 : 0];
  const int64_t batch = shape[how.batch_first ? 0 : 1];
  const int64_t hidden = inputs[kR].shape()[2];
  std::span<const int32_t> lengths;
  if (inputs.find(kLengths) != nullptr) lengths = inputs[kLengths].values<int32_t>();
  require_lengths_within(lengths, steps);

  const Cells cells(how, inputs);
  const std::vector<double> x = to_doubles(inputs[kX]);
  std::array results{std::vector<double>(outputs[kY].size()),
                     values_or_zeros(inputs.find(kInitialH), how.directions * batch * hidden),
                     values_or_zeros(inputs.find(kInitialC), how.directions * batch * hidden)};
  for (int64_t d = 0; d < how.directions; ++d) {
    for (int64_t b = 0; b < batch; ++b) {
      const int64_t state = how.batch_first ? b * how.directions + d : d * batch + b;
      double* h = &results[kLastH][state * hidden];
      const int64_t length = lengths.empty() ? steps : lengths[b];
      for (int64_t step = 0; step < length; ++step) {
        const int64_t t = how.time_of(d, step, length);
        const int64_t x_row = how.batch_first ? b * steps + t : t * batch + b;
        const int64_t y_row =
            how.batch_first ? x_row * how.directions + d : t * how.directions * batch + state;
        cells.advance(d, x.data() + x_row * shape[2], h, &results[kLastC][state * hidden]);
        std::copy_n(h, hidden, &results[kY][y_row * hidden]);
      }
    }
  }
  for (size_t i = 0; i < outputs.size(); ++i) store_doubles(std::move(results[i]), outputs[i]);
}

int64_t recurrent_flops(const Node& /*node*/, Inputs<Fact> inputs,
                        std::span<const Fact> /*outputs*/) {
  const Shape x = inputs[kX].shape();
  return saturating_product({2, x[0], x[1], size_of(inputs[kW]) + size_of(inputs[kR])});
}

Operator recurrent(std::string_view name, int inputs, int outputs) {
  return {.name = name,
          .inputs = {3, inputs},
          .outputs = {0, outputs},
          .attributes = {{"activation_alpha", AttributeType::kFloatList},
                         {"activation_beta", AttributeType::kFloatList},
                         {"clip", AttributeType::kFloat},
                         {"direction", "forward"},
                         {"hidden_size", AttributeType::kInt},
                         AttributeSchema("layout", 0).since(14)},
          .types = kReals,
          .infer = infer_recurrent,
          .reference = run_recurrent,
          .flops = recurrent_flops};
}

}  // namespace

Recurrence::Recurrence(const Node& node) {
  const int direction = choice_of(node, "direction", {"forward", "reverse", "bidirectional"});
  directions = direction == 2 ? 2 : 1;
  last_runs_backward = direction != 0;
  const int64_t layout = attribute<int64_t>(node, "layout");
  if (layout != 0 && layout != 1) {
    fail(ErrorKind::kInvalidGraph, "attribute 'layout' must be 0 or 1, but is {}", layout);
  }
  batch_first = layout == 1;
  if (const auto* bound = node.attributes.find<float>("clip")) {
    // Some engines take 0 for no bound, and by the definition it would make every gate constant.
    if (!(*bound > 0)) {
      fail(ErrorKind::kInvalidGraph, "attribute 'clip' must be positive, but is {}", *bound);
    }
    clip = *bound;
  }

  constexpr std::array kLstmFunctions{Kind::kSigmoid, Kind::kTanh, Kind::kTanh};
  std::span<const Kind> usual = kLstmFunctions;
  if (node.is("LSTM")) {
    cell = Cell::kLstm;
    gates = 4;
    couples_gates = attribute<bool>(node, "input_forget");
  } else if (node.is("GRU")) {
    cell = Cell::kGru;
    gates = 3;
    linear_before_reset = attribute<bool>(node, "linear_before_reset");
    usual = usual.first(2);
  } else {
    usual = usual.last(1);
  }
  functions = read_functions(node, usual, directions);
}

void require_lengths_within(std::span<const int32_t> lengths, int64_t steps) {
  for (const int32_t length : lengths) {
    if (length < 0 || length > steps) {
      fail(ErrorKind::kRuntime, "sequence_lens holds {}, but X has {} steps", length, steps);
    }
  }
}

std::span<const Operator> recurrent_operators() {
  static const std::vector<Operator> kOperators = {
      recurrent("RNN", 6, 2)
          .revised_in({7, 14, 22})
          .with({{"activations", std::vector<std::string>{"Tanh", "Tanh"}},
                 AttributeSchema("output_sequence", 0).before(7)}),
      recurrent("GRU", 6, 2)
          .revised_in({3, 7, 14, 22})
          .with({{"activations", AttributeType::kStringList},
                 AttributeSchema("output_sequence", 0).before(7),
                 AttributeSchema("linear_before_reset", 0).since(3)}),
      recurrent("LSTM", 8, 3)
          .revised_in({7, 14, 22})
          .with({{"activations", AttributeType::kStringList},
                 {"input_forget", 0},
                 AttributeSchema("output_sequence", 0).before(7)}),
  };
  return kOperators;
}

}  // namespace pellucid
