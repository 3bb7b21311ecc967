// Depthwise convolution of int8, a band of rows at a time.

#include "cpu/bytes/integer_depthwise.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "cpu/conv/image_window.h"
#include "cpu/packed/formats.h"
#include "kernels/integer/depthwise.h"
#include "kernels/integer/quantized.h"
#include "ops/quantized/quantization.h"

namespace pellucid::cpu {
namespace {

constexpr int64_t kCacheLine = 64;
/// A strip's spread inputs take about this much of the first-level cache.
constexpr int64_t kRingBytes = 14 << 10;

int32_t byte_value(const uint8_t* byte, bool is_signed) {
  return byte == nullptr ? 0 : is_signed ? static_cast<int8_t>(*byte) : *byte;
}

/// An input row as the kernel reads it. The columns that are a stride apart form a phase, with its
/// padding. A tap's input then lies at a fixed distance from each output.
class PaddedRow {
 public:
  PaddedRow(const ImageWindow& window, int64_t step_taps)
      : x_(window.x),
        channels_(window.channels),
        width_(x_.output + (x_.kernel - 1) * x_.dilation / x_.stride) {
    // Taps that only fill a step have weights of 0.
    tap_offsets.resize(round_up(x_.kernel, step_taps));
    const int64_t phases = std::min(x_.kernel, x_.stride / std::gcd(x_.stride, x_.dilation));
    for (int64_t k = 0; k < x_.kernel; ++k) {
      const int64_t column = k * x_.dilation;
      tap_offsets[k] = k % phases * phase_size() + column / x_.stride * channels_;
      if (k >= phases) continue;
      const int64_t origin = column % x_.stride - x_.pad_begin;
      const auto pixels_before = [&](int64_t limit) {
        return std::min(width_, ceil_div(std::max<int64_t>(0, limit - origin), x_.stride));
      };
      phases_.push_back({origin, pixels_before(0), pixels_before(x_.input)});
    }
  }

  int64_t size() const { return std::ssize(phases_) * phase_size(); }

  /// Leaves the padding as it is.
  void fill(const kernels::ByteKernels& kernels, const uint8_t* from, uint8_t flip,
            uint8_t* to) const {
    for (const auto [origin, begin, end] : phases_) {
      if (begin < end) {
        kernels.copy_rows(from + (origin + begin * x_.stride) * channels_, x_.stride * channels_,
                          end - begin, channels_, flip, to + begin * channels_, channels_);
      }
      to += phase_size();
    }
  }

  void pad(uint8_t zero, uint8_t* to) const {
    for (const auto [origin, begin, end] : phases_) {
      std::memset(to, zero, begin * channels_);
      std::memset(to + end * channels_, zero, (width_ - end) * channels_);
      to += phase_size();
    }
  }

  std::vector<int64_t> tap_offsets;

 private:
  /// Its pixels [begin, end) are in the input, and pixel 0 is at the column `origin`.
  struct Phase {
    int64_t origin = 0;
    int64_t begin = 0;
    int64_t end = 0;
  };

  int64_t phase_size() const { return round_up(width_ * channels_, kCacheLine); }

  WindowAxis x_;
  int64_t channels_;
  int64_t width_;
  std::vector<Phase> phases_;
};

/// The numbers that turn sums into outputs, as pointers or as addresses. Each may be absent.
enum Term { kInputScale, kInputZero, kScales, kOffsets, kBias, kDivisor, kTermCount };

/// Makes the kernel's offsets, scales and biases, one after the other.
struct LaneTerms {
  std::vector<int32_t> channel_of;
  std::vector<int32_t> weight_sums;
  bool scales_repeat = true;
  bool input_is_signed = false;
  /// What the kernel's inputs are more than the model's.
  int32_t shift = 0;

  int64_t lanes() const { return std::ssize(channel_of); }

  void write(const std::array<const void*, kTermCount>& terms, float* to) const {
    const auto floats = [&](Term term) { return static_cast<const float*>(terms[term]); };
    const auto or_one = [&](Term term) { return terms[term] == nullptr ? 1 : *floats(term); };
    const auto* offsets = static_cast<const uint32_t*>(terms[kOffsets]);
    const int32_t zero =
        byte_value(static_cast<const uint8_t*>(terms[kInputZero]), input_is_signed) + shift;
    const float factor = or_one(kInputScale);
    const float divisor = or_one(kDivisor);
    for (int64_t i = 0; const int32_t c : channel_of) {
      // Like the sums, it may wrap around.
      const uint32_t offset = (offsets == nullptr ? 0 : offsets[c]) -
                              static_cast<uint32_t>(zero) * static_cast<uint32_t>(weight_sums[c]);
      std::memcpy(to + i, &offset, sizeof offset);
      to[lanes() + i] = factor * floats(kScales)[scales_repeat ? 0 : c] / divisor;
      if (terms[kBias] != nullptr) to[2 * lanes() + i] = floats(kBias)[c] / divisor;
      ++i;
    }
  }
};

struct IntegerDepthwiseAction {
  const kernels::Kernels& kernels;
  ImageWindow window;
  PaddedRow padded;
  /// All but its pointers and its rows.
  kernels::ByteDepthwise shape;
  Address weights;
  Address lane_terms;
  int64_t lanes = 0;
  bool has_bias = false;

  Address input;
  Address input_zero;
  uint8_t flip = 0;
  Address output;
  bool gives_bytes = false;
  Address output_scale;
  Address output_zero;
  Address table;
  /// Set where floats are finished after the kernel. It has no bias.
  std::optional<PlannedEpilogue> epilogue;

  int64_t band_rows = 1;
  Address scratch;

  int64_t reach(int64_t rows) const {
    return (rows - 1) * shape.stride + (shape.height - 1) * shape.dilation + 1;
  }
  int64_t ring_size() const {
    return reach(1) * shape.steps * shape.ring_periods * kernels.byte_depthwise->step_bytes;
  }
  int64_t inputs_size() const { return reach(band_rows) * padded.size() + kCacheLine; }
  /// For each thread: the ring, a band's inputs, and its floats.
  int64_t scratch_size() const {
    const int64_t floats = epilogue ? band_rows * shape.row_size : 0;
    return round_up(ring_size() + inputs_size() + floats * int64_t{sizeof(float)}, kCacheLine);
  }

  void finish_floats(const Frame& frame, int64_t start, int64_t count, float* values) const {
    using kernels::Binary;
    const int64_t channels = window.channels;
    const kernels::Epilogue rest = epilogue->at(frame, start);
    float* y = gives_bytes ? values : frame.at(output) + start;
    if (rest.residual != nullptr) {
      kernels.binary(Binary::kAdd, {values}, {rest.residual}, {y, 0, 1, count});
      values = y;
    }
    if (rest.slopes != nullptr) {
      kernels.binary(Binary::kPRelu, {values, channels}, {rest.slopes},
                     {y, channels, count / channels, channels});
    } else if (values != y || rest.function.kind != kernels::Unary::kIdentity) {
      kernels.unary(rest.function, {values}, {y, 0, 1, count});
    }
    if (!gives_bytes) return;
    const auto zero = static_cast<uint8_t>(byte_value(frame.at<uint8_t>(output_zero), false));
    kernels.quantized->quantize(y, count,
                                {frame.at(output_scale), &zero, true, shape.result.is_signed},
                                frame.at<uint8_t>(output) + start);
  }

  void run_rows(const Frame& frame, int64_t begin, int64_t end, int thread_id) const {
    const WindowAxis& y = window.y;
    kernels::ByteDepthwise band = shape;
    band.ring = frame.at<uint8_t>(scratch) + thread_id * scratch_size();
    uint8_t* const inputs = band.ring + ring_size();
    band.input = inputs;
    band.tap_offsets = padded.tap_offsets.data();
    band.weights = frame.at<uint8_t>(weights);
    band.offsets = frame.at<int32_t>(lane_terms);
    band.scales = frame.at(lane_terms) + lanes;
    band.biases = has_bias ? band.scales + lanes : nullptr;
    band.result.zero = byte_value(frame.at<uint8_t>(output_zero), band.result.is_signed);
    const auto zero = static_cast<uint8_t>(byte_value(frame.at<uint8_t>(input_zero), false) ^ flip);
    for (int64_t i = 0; i < reach(std::min(band_rows, end - begin)); ++i) {
      padded.pad(zero, inputs + i * padded.size());
    }

    for (int64_t row = begin; row < end; row += band.rows) {
      const int64_t top = row % y.output;
      band.rows = std::min({band_rows, end - row, y.output - top});
      const uint8_t* image =
          frame.at<uint8_t>(input) + row / y.output * y.input * window.input_row_size();
      for (int64_t i = 0; i < reach(band.rows); ++i) {
        const int64_t source = top * y.stride - y.pad_begin + i;
        uint8_t* to = inputs + i * padded.size();
        if (source < 0 || source >= y.input) {
          std::memset(to, zero, padded.size());
        } else {
          padded.fill(*kernels.bytes, image + source * window.input_row_size(), flip, to);
        }
      }
      const int64_t start = row * band.row_size;
      const int64_t count = band.rows * band.row_size;
      if (epilogue) {
        band.floats = reinterpret_cast<float*>(inputs + inputs_size());
      } else if (gives_bytes) {
        band.bytes = frame.at<uint8_t>(output) + start;
      } else {
        band.floats = frame.at(output) + start;
      }
      kernels.byte_depthwise->run(band);
      if (epilogue) finish_floats(frame, start, count, band.floats);
      if (const uint8_t* entries = frame.at<uint8_t>(table)) {
        uint8_t* results = frame.at<uint8_t>(output) + start;
        kernels.bytes->look_up(entries, results, count, results);
      }
    }
  }

  void operator()(const Frame& frame) const {
    frame.threads.for_ranges(
        window.output_rows(), std::max(ceil_div(kGrain, shape.row_size), reach(1)),
        [&](int64_t begin, int64_t end, int thread_id) { run_rows(frame, begin, end, thread_id); });
  }
};

/// Works them out now if all are known, and else in each run.
Address plan_lane_terms(LaneTerms lanes, const std::array<std::string_view, kTermCount>& names,
                        const Target& target) {
  PlanBuilder& builder = target.builder;
  const Shape size{3 * lanes.lanes()};
  const auto is_known = [&](std::string_view name) { return name.empty() || builder.weight(name); };
  if (std::ranges::all_of(names, is_known)) {
    std::array<const void*, kTermCount> terms{};
    for (size_t i = 0; i < names.size(); ++i) {
      if (!names[i].empty()) terms[i] = builder.constant(names[i])->data();
    }
    Tensor written(ElementType::kFloat32, size);
    lanes.write(terms, written.values<float>().data());
    return builder.embed(std::move(written));
  }
  std::array<Address, kTermCount> addresses;
  for (size_t i = 0; i < names.size(); ++i) {
    if (!names[i].empty()) addresses[i] = target.row_major_input(names[i]).address;
  }
  const Address to = builder.scratch(size).address;
  builder.emit([lanes = std::move(lanes), addresses, to](const Frame& frame) {
    std::array<const void*, kTermCount> terms{};
    for (size_t i = 0; i < terms.size(); ++i) terms[i] = frame.at<void>(addresses[i]);
    lanes.write(terms, frame.at(to));
  });
  return to;
}

/// The bytes of a product whose epilogue is no more than a bias and a clamp, but for their zero.
std::optional<kernels::ByteResult> requantization_of(const ProductTerms& terms,
                                                     const Target& target) {
  const auto& [bias, residual, slopes, function] = terms.epilogue;
  if (terms.result.scale.empty() || !residual.empty() || !slopes.empty()) return std::nullopt;
  const ElementType type = target.builder.fact(terms.result.values).type;
  const auto [least, most] = quantized_range(type).value();
  if (function.kind == kernels::Unary::kIdentity) {
    return kernels::ByteResult{0, least, most, type == ElementType::kInt8};
  }
  if (function.kind != kernels::Unary::kClamp || !(function.alpha <= function.beta)) {
    return std::nullopt;
  }
  return ByteScale(*terms.quantize, target).result(function.alpha, function.beta);
}

void choose_sizes(IntegerDepthwiseAction& action) {
  const int64_t tile = action.kernels.byte_depthwise->tile_periods;
  kernels::ByteDepthwise& shape = action.shape;
  shape.ring_periods = tile;
  shape.ring_periods *= std::max<int64_t>(1, kRingBytes / action.ring_size());
  // A band's inputs and outputs stay in the second-level cache, unless most would be read twice.
  const int64_t row_bytes = shape.stride * action.padded.size() +
                            shape.row_size * (action.gives_bytes && !action.epilogue ? 1 : 4);
  const int64_t most = std::max(l2_cache_floats() / row_bytes, 2 * action.reach(1) / shape.stride);
  const int64_t rows = action.window.y.output;
  action.band_rows = ceil_div(rows, ceil_div(rows, std::max<int64_t>(most, 1)));
}

}  // namespace

bool is_depthwise(const ProductTerms& terms, const Target& target) {
  const Shape filters = target.shape(terms.b.values);
  return terms.is_convolution && filters.size() <= 4 && filters[1] == 1 &&
         filters[0] == target.shape(terms.a.values)[1];
}

bool lower_integer_depthwise(const ProductTerms& terms, std::string_view result,
                             const Target& target) {
  PlanBuilder& builder = target.builder;
  const std::string_view zero_points = terms.b.zero_point;
  if (terms.b.scale.empty() || terms.sum || !terms.residual.values.empty() ||
      !builder.weight(terms.b.values) || !(zero_points.empty() || builder.weight(zero_points))) {
    return false;
  }
  const kernels::ByteDepthwiseKernel& kernel = *target.kernels.byte_depthwise;
  const auto address_of = [&](std::string_view name) {
    return name.empty() ? Address{} : target.row_major_input(name).address;
  };
  const Shape filter_shape = target.shape(terms.b.values);
  const AxisOrder order = channels_last(static_cast<int>(filter_shape.size()));
  const Operand x = builder.input(terms.a.values, order);
  const Operand y = builder.output(result, order);
  const ImageWindow window(x.shape, window_of(*terms.gemm, std::span(x.shape).subspan(2),
                                              std::span(filter_shape).subspan(2)));
  const ByteDepthwiseFilters format{
      Parameter(zero_points.empty() ? nullptr : builder.constant(zero_points))};
  const Weight weights = packed(builder.weight(terms.b.values), format, target);
  DepthwiseLanes lanes(window.channels, target.kernels);
  const bool is_signed = x.type == ElementType::kInt8;
  const std::optional<kernels::ByteResult> requantization = requantization_of(terms, target);

  IntegerDepthwiseAction action{
      .kernels = target.kernels,
      .window = window,
      .padded = {window, kernel.step_taps},
      .shape = {.height = window.y.kernel,
                .stride = window.y.stride,
                .dilation = window.y.dilation,
                .steps = weights.shape()[3],
                .layers = weights.shape()[1],
                .row_size = window.output_row_size(),
                .period = lanes.period},
      .weights = builder.embed(weights),
      .lanes = std::ssize(lanes.channel_of),
      .has_bias = !terms.epilogue.bias.empty(),
      .input = x.address,
      .input_zero = address_of(terms.a.zero_point),
      .flip = is_signed == kernel.takes_signed ? uint8_t{0} : kernels::kSignBit,
      .output = y.address,
      .gives_bytes = !terms.result.scale.empty(),
      .output_scale = address_of(terms.result.scale),
      .output_zero = address_of(terms.result.zero_point),
      .table = terms.table == nullptr ? Address{} : builder.embed(*terms.table)};
  action.shape.input_stride = action.padded.size();
  EpilogueTerms rest = terms.epilogue;
  rest.bias = {};
  if (requantization) {
    action.shape.result = *requantization;
  } else if (!rest.residual.empty() || !rest.slopes.empty() ||
             rest.function.kind != kernels::Unary::kIdentity) {
    action.epilogue = plan_epilogue(rest, y, {}, target);
    action.shape.result.is_signed =
        action.gives_bytes && builder.fact(terms.result.values).type == ElementType::kInt8;
  }

  LaneTerms lane_terms{.channel_of = std::move(lanes.channel_of),
                       .weight_sums = std::vector<int32_t>(window.channels),
                       .scales_repeat = element_count(target.shape(terms.b.scale)) == 1,
                       .input_is_signed = is_signed,
                       .shift = 128 * (int{is_signed} - int{kernel.takes_signed})};
  const int64_t taps = window.y.kernel * window.x.kernel;
  for (int64_t i = 0; const int16_t weight : format.centered(*builder.constant(terms.b.values))) {
    lane_terms.weight_sums[i++ / taps] += weight;
  }
  action.lane_terms =
      plan_lane_terms(std::move(lane_terms),
                      {terms.a.scale, terms.a.zero_point, terms.b.scale, terms.offsets,
                       terms.epilogue.bias, requantization ? terms.result.scale : ""},
                      target);
  choose_sizes(action);
  action.scratch =
      builder.scratch({target.threads(), action.scratch_size()}, ElementType::kUint8).address;
  builder.emit(std::move(action));
  builder.name_kernel("conv_integer_depthwise");
  builder.set_arithmetic(kernel.step_taps == 4 ? Arithmetic::kInt8 : Arithmetic::kInt16);
  return true;
}

}  // namespace pellucid::cpu
