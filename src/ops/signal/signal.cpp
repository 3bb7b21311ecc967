// Fourier transforms, and the windows and filters that go with them. Computed in double.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>
#include <utility>
#include <vector>

#include "core/fail.h"
#include "ops/math/arithmetic.h"
#include "ops/schema/families.h"
#include "ops/shapes/rules.h"
#include "ops/signal/fourier.h"
#include "ops/tensor/movement.h"

namespace pellucid {
namespace {

/// An input that is one integer, as far as it is known.
Dim integer_in(const Fact& input, std::string_view what) {
  require_type(input, kIndexTypes, what);
  require_one_element(input, what);
  const std::optional<Dims> elements = known_elements(input);
  return elements ? elements->front() : Dim();
}

Dim at_least(int64_t least, Dim size, std::string_view what) {
  if (!size.is_number()) return size;
  const int64_t number = size.number();
  if (number < least) {
    fail(ErrorKind::kRuntime, "{} must be at least {}, but is {}", what, least, number);
  }
  return element_count({&number, 1});  // Rejects sizes that could overflow later.
}

Dim size_in(const Fact& input, int64_t least, std::string_view what) {
  return at_least(least, integer_in(input, what), what);
}

/// Checks the last axis, which holds a real number or the two parts of a complex one.
void require_parts(Dim parts, bool allows_real, bool allows_complex) {
  if (parts.differs_from(1) && parts.differs_from(2)) {
    fail(ErrorKind::kRuntime, "the last axis must have size 1 (real) or 2 (complex), but has {}",
         parts.number());
  }
  if (parts.same_as(1) && !allows_real) {
    fail(ErrorKind::kRuntime, "the inverse of a one-sided transform needs a complex input");
  }
  if (parts.same_as(2) && !allows_complex) {
    fail(ErrorKind::kRuntime, "a one-sided transform needs a real input");
  }
}

/// Transforms `count` signals. `load(signal, transform, slot)` puts one into
/// the transform, and `store` takes its spectrum out.
template <typename Load, typename Store>
void transform_each(int64_t length, int64_t count, const Load& load, const Store& store) {
  FourierTransform transform(length, count);
  for (int64_t first = 0; first < count; first += transform.width()) {
    const int64_t slots = std::min(transform.width(), count - first);
    for (int64_t slot = 0; slot < slots; ++slot) load(first + slot, transform, slot);
    transform.run();
    for (int64_t slot = 0; slot < slots; ++slot) store(first + slot, transform, slot);
  }
}

/// The usual measure of a fast transform: 5 n log2 n.
int64_t transform_flops(int64_t length, int64_t count) {
  const auto stages = static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(length - 1)));
  return saturating_product({5, length, stages, count});
}

/// What a DFT node asks for.
struct Dft {
  /// The input's rank must be known.
  Dft(const Node& node, Inputs<Fact> inputs)
      : inverse(attribute<bool>(node, "inverse")), onesided(attribute<bool>(node, "onesided")) {
    if (node.opset < 20 && inputs.find(2) != nullptr) {
      fail(ErrorKind::kInvalidGraph, "'axis' is an attribute, not an input, before opset 20");
    }
    const Dim named = node.opset < 20             ? attribute<int64_t>(node, "axis")
                      : inputs.find(2) != nullptr ? integer_in(inputs[2], "axis")
                                                  : -2;
    if (inputs.find(1) != nullptr) length = size_in(inputs[1], 1, "dft_length");
    if (!named.is_number()) return;
    axis = normalize_axis(named.number(), inputs[0].rank());
    if (*axis == inputs[0].rank() - 1) {
      fail(ErrorKind::kRuntime, "axis {} holds the real and imaginary parts", named.number());
    }
    if (inputs.find(1) != nullptr) return;
    const Dim size = (*inputs[0].dims)[*axis];
    length = at_least(1, gives_real() ? (size - 1) * 2 : size, "the length of the transform");
  }

  bool gives_real() const { return inverse && onesided; }
  bool gives_half() const { return !inverse && onesided; }

  bool inverse;
  bool onesided;
  std::optional<int> axis;
  Dim length;
};

void infer_dft(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  require_least_rank(inputs[0], 2, "the input");
  same_as_input(node, inputs, outputs);
  if (!inputs[0].dims) return;
  const Dft dft(node, inputs);
  Dims& dims = *outputs[0].dims;
  require_parts(dims.back(), !dft.gives_real(), !dft.gives_half());
  if (dft.axis) {
    dims[*dft.axis] = dft.gives_half() ? dft.length / 2 + 1 : dft.length;
  } else {
    std::ranges::fill(dims, Dim());
  }
  dims.back() = dft.gives_real() ? 1 : 2;
}

/// The signals along one axis of a tensor whose last axis holds their parts.
struct Signals {
  Signals(const Tensor& tensor, int axis)
      : parts(tensor.shape().back()), around(around_axis(tensor.shape(), axis)) {}

  int64_t count() const { return around.outer * around.inner / parts; }
  int64_t start(int64_t signal) const {
    const int64_t place = signal * parts;
    return place / around.inner * around.size * around.inner + place % around.inner;
  }

  int64_t parts;
  AroundAxis around;
};

void run_dft(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const Dft dft(node, InputFacts(inputs));
  const int64_t length = dft.length.number();
  const Signals from(inputs[0], *dft.axis);
  const Signals to(outputs[0], *dft.axis);
  const int64_t given = std::min(from.around.size, dft.gives_real() ? length / 2 + 1 : length);
  const std::vector<double> x = to_doubles(inputs[0]);
  std::vector<double> y(outputs[0].size());

  const auto load = [&](int64_t signal, FourierTransform& transform, int64_t slot) {
    for (int64_t i = given; i < length; ++i) transform.at(slot, i) = {};
    for (int64_t i = 0, place = from.start(signal); i < given; ++i, place += from.around.inner) {
      const Complex value{x[place], from.parts == 2 ? x[place + 1] : 0};
      transform.at(slot, i) = value;
      if (dft.gives_real() && i > 0)
        transform.at(slot, length - i) = {value.real, -value.imaginary};
    }
  };
  // The inverse transform is the forward one, read backward and scaled.
  const double divisor = dft.inverse ? static_cast<double>(length) : 1;
  const auto store = [&](int64_t signal, FourierTransform& transform, int64_t slot) {
    for (int64_t i = 0, place = to.start(signal); i < to.around.size;
         ++i, place += to.around.inner) {
      const Complex value = transform.at(slot, dft.inverse && i > 0 ? length - i : i);
      y[place] = value.real / divisor;
      if (to.parts == 2) y[place + 1] = value.imaginary / divisor;
    }
  };
  transform_each(length, to.count(), load, store);
  store_doubles(std::move(y), outputs[0]);
}

int64_t dft_flops(const Node& node, Inputs<Fact> inputs, std::span<const Fact> outputs) {
  // A cost rule may lack the values that say which axis it is; the last is as good a guess as any.
  const Dft dft(node, inputs);
  const Shape shape = outputs[0].shape();
  const int64_t size = shape[dft.axis.value_or(outputs[0].rank() - 2)];
  if (size == 0) return 0;
  return transform_flops(dft.length.is_number() ? dft.length.number() : size,
                         size_of(outputs[0]) / size / shape.back());
}

Dim frame_length_of(Inputs<Fact> inputs) {
  const Fact* window = inputs.find(2);
  const Fact* stated = inputs.find(3);
  if (window == nullptr && stated == nullptr) {
    return inputs[0].dims ? (*inputs[0].dims)[1] : Dim();
  }
  return merge_dims(window != nullptr && window->dims ? window->dims->front() : Dim(),
                    stated != nullptr ? integer_in(*stated, "frame_length") : Dim(),
                    "the size of the window and frame_length");
}

void infer_stft(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  // PyTorch's exporter leaves out the last axis of a real signal.
  if (inputs[0].dims && inputs[0].rank() != 2) require_rank(inputs[0], 3, "the signal");
  if (const Fact* window = inputs.find(2)) {
    require_type(*window, TypeSet(inputs[0].type), "for this signal, the window");
    require_rank(*window, 1, "the window");
  }
  const Dims x = inputs[0].dims.value_or(Dims(3));
  const bool onesided = attribute<bool>(node, "onesided");
  if (x.size() == 3) require_parts(x[2], true, !onesided);
  const Dim step = size_in(inputs[1], 1, "frame_step");
  const Dim length = at_least(1, frame_length_of(inputs), "the length of a frame");
  const Dim room = x[1] - length;
  if (room.is_number() && room.number() < 0) {
    fail(ErrorKind::kRuntime, "a frame of length {} does not fit in a signal of length {}",
         length.number(), x[1].number());
  }
  outputs[0] = {.type = inputs[0].type,
                .dims = Dims{x[0], room / step + 1, onesided ? length / 2 + 1 : length, 2}};
}

void run_stft(const Node& /*node*/, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const int64_t samples = inputs[0].shape()[1];
  const int64_t parts = inputs[0].rank() == 3 ? inputs[0].shape()[2] : 1;
  const int64_t step = to_integers(inputs[1])[0];
  const int64_t length = frame_length_of(InputFacts(inputs)).number();
  const int64_t frames = outputs[0].shape()[1];
  const int64_t bins = outputs[0].shape()[2];
  const std::vector<double> x = to_doubles(inputs[0]);
  const std::vector<double> window =
      inputs.find(2) != nullptr ? to_doubles(inputs[2]) : std::vector<double>(length, 1);
  std::vector<double> y(outputs[0].size());

  const auto load = [&](int64_t frame, FourierTransform& transform, int64_t slot) {
    const double* from = &x[(frame / frames * samples + frame % frames * step) * parts];
    for (int64_t i = 0; i < length; ++i, from += parts) {
      transform.at(slot, i) = {from[0] * window[i], parts == 2 ? from[1] * window[i] : 0};
    }
  };
  const auto store = [&](int64_t frame, FourierTransform& transform, int64_t slot) {
    double* to = &y[frame * bins * 2];
    for (int64_t i = 0; i < bins; ++i) {
      *to++ = transform.at(slot, i).real;
      *to++ = transform.at(slot, i).imaginary;
    }
  };
  transform_each(length, outputs[0].shape()[0] * frames, load, store);
  store_doubles(std::move(y), outputs[0]);
}

int64_t stft_flops(const Node& /*node*/, Inputs<Fact> inputs, std::span<const Fact> outputs) {
  const Shape shape = outputs[0].shape();
  const Dim length = frame_length_of(inputs);
  return transform_flops(length.is_number() ? length.number() : shape[2], shape[0] * shape[1]);
}

ElementType output_type_of(const Node& node) {
  const int64_t number = attribute<int64_t>(node, "output_datatype");
  if (!is_element_type(number) ||
      !(kNumbers + kHalfTypes).kSet.contains(static_cast<ElementType>(number))) {
    fail(ErrorKind::kInvalidGraph, "'output_datatype' must be a type of number, but is {}", number);
  }
  return static_cast<ElementType>(number);
}

void infer_window(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  outputs[0] = {.type = output_type_of(node), .dims = Dims{size_in(inputs[0], 0, "the size")}};
}

/// The window (a0 - a1 cos x + a2 cos 2x) / divisor, over one period of x.
void fill_window(const Node& node, std::array<double, 3> a, double divisor, Tensor& window) {
  const int64_t size = window.size();
  const int64_t period = attribute<bool>(node, "periodic") ? size : size - 1;
  std::vector<double> y(size, 1);
  for (int64_t i = 0; i < size && period > 0; ++i) {
    const double x = 2 * std::numbers::pi * static_cast<double>(i) / static_cast<double>(period);
    y[i] = (a[0] - a[1] * std::cos(x) + a[2] * std::cos(2 * x)) / divisor;
  }
  store_doubles(std::move(y), window);
}

template <int kA0, int kA1, int kA2 = 0>
void run_window(const Node& node, Inputs<Tensor> /*inputs*/, std::span<Tensor> outputs) {
  fill_window(node, {kA0, kA1, kA2}, kA0 + kA1 + kA2, outputs[0]);
}

/// The default coefficients changed in the opset that made them attributes.
void run_hamming_window(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  if (node.opset < 29) return run_window<25, 21>(node, inputs, outputs);
  fill_window(node, {attribute<float>(node, "alpha"), attribute<float>(node, "beta"), 0}, 1,
              outputs[0]);
}

void infer_mel_matrix(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  size_in(inputs[2], 1, "sample_rate");
  for (const size_t edge : {3, 4}) {
    require_type(inputs[edge], kReals, "an edge frequency");
    require_one_element(inputs[edge], "an edge frequency");
  }
  outputs[0] = {.type = output_type_of(node),
                .dims = Dims{size_in(inputs[1], 1, "dft_length") / 2 + 1,
                             size_in(inputs[0], 0, "num_mel_bins")}};
}

/// The specification leaves open where the triangles' corners lie. These are the ones of its
/// conformance test: whole bins, on a grid that stops one step short of the upper edge.
void run_mel_matrix(const Node& /*node*/, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const auto number = [&](size_t input) { return to_doubles(inputs[input])[0]; };
  const double lower = number(3);
  const double upper = number(4);
  if (!(lower >= 0 && lower <= upper && std::isfinite(upper))) {
    fail(ErrorKind::kRuntime, "{} to {} Hz is not a range of frequencies", lower, upper);
  }
  const int64_t bins = outputs[0].shape()[0];
  const int64_t bands = outputs[0].shape()[1];
  // Equal steps on the mel scale multiply 700 + f by equal factors.
  const auto corner = [&](int64_t i) {
    const double share = static_cast<double>(i) / static_cast<double>(bands + 2);
    const double hertz = (700 + lower) * std::pow((700 + upper) / (700 + lower), share) - 700;
    return std::floor((number(1) + 1) * hertz / number(2));
  };
  std::vector<double> y(outputs[0].size());
  for (int64_t band = 0; band < bands; ++band) {
    const double left = corner(band);
    const double peak = corner(band + 1);
    const double right = corner(band + 2);
    for (int64_t i = 0; i < bins; ++i) {
      const auto bin = static_cast<double>(i);
      const double foot = bin < peak ? left : right;
      double& weight = y[i * bands + band];
      if (bin > left && bin < right) weight = (bin - foot) / (peak - foot);
      if (bin == peak) weight = 1;
    }
  }
  store_doubles(std::move(y), outputs[0]);
}

Operator window_operator(std::string_view name, ReferenceKernel kernel) {
  return {.name = name,
          .since = 17,
          .attributes = {type_attribute("output_datatype", 1), {"periodic", 1}},
          .types = kIndexTypes,
          .infer = infer_window,
          .reference = kernel,
          .flops = per_output_element<>};
}

}  // namespace

std::span<const Operator> signal_operators() {
  static const std::vector<Operator> kOperators = {
      {.name = "DFT",
       .since = 17,
       .revisions = {20},
       .inputs = {1, 3},
       .attributes = {AttributeSchema("axis", 1).before(20), {"inverse", 0}, {"onesided", 0}},
       .types = kReals,
       .infer = infer_dft,
       .reference = run_dft,
       .flops = dft_flops},
      {.name = "STFT",
       .since = 17,
       .inputs = {2, 4},
       .attributes = {{"onesided", 1}},
       .types = kReals,
       .infer = infer_stft,
       .reference = run_stft,
       .flops = stft_flops},
      window_operator("HannWindow", run_window<1, 1>),
      window_operator("HammingWindow", run_hamming_window)
          .revised_in({29})
          .with({AttributeSchema("alpha", 0.54F).since(29),
                 AttributeSchema("beta", 0.46F).since(29)}),
      window_operator("BlackmanWindow", run_window<21, 25, 4>),
      {.name = "MelWeightMatrix",
       .since = 17,
       .inputs = {5, 5},
       .attributes = {type_attribute("output_datatype", 1)},
       .types = kIndexTypes,
       .infer = infer_mel_matrix,
       .reference = run_mel_matrix,
       .flops = per_output_element<>},
  };
  return kOperators;
}

}  // namespace pellucid
