// Depthwise convolution of int8, a band of rows at a time.

#include "cpu/bytes/integer_depthwise.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "cpu/bytes/padded_row.h"
#include "cpu/packed/formats.h"
#include "kernels/integer/depthwise.h"
#include "kernels/integer/quantized.h"
#include "ops/quantized/quantization.h"

namespace pellucid::cpu {
namespace {

int32_t byte_value(const uint8_t* byte, bool is_signed) {
  return byte == nullptr ? 0 : is_signed ? static_cast<int8_t>(*byte) : *byte;
}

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
  std::vector<int64_t> tap_offsets;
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
    return (rows - 1) * window.y.stride + (window.y.kernel - 1) * window.y.dilation + 1;
  }
  int64_t inputs_size() const { return reach(band_rows) * padded.size() + PaddedRow::kAlignment; }
  /// For each thread: a band's inputs, and its floats.
  int64_t scratch_size() const {
    const int64_t floats = epilogue ? band_rows * shape.row_size : 0;
    return round_up(inputs_size() + floats * int64_t{sizeof(float)}, PaddedRow::kAlignment);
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
    uint8_t* const inputs = frame.at<uint8_t>(scratch) + thread_id * scratch_size();
    band.input = inputs;
    band.tap_offsets = tap_offsets.data();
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

/// A band's inputs and outputs stay in the second-level cache, unless most would be read twice.
int64_t choose_band_rows(const IntegerDepthwiseAction& action) {
  const WindowAxis& y = action.window.y;
  const int64_t output_bytes = action.gives_bytes && !action.epilogue ? 1 : sizeof(float);
  const int64_t row_bytes = y.stride * action.padded.size() + action.shape.row_size * output_bytes;
  const auto room = static_cast<int64_t>(system::l2_cache_bytes() / 3);
  const int64_t most = std::max(room / row_bytes, ceil_div(3 * action.reach(1), y.stride));
  return ceil_div(y.output, ceil_div(y.output, most));
}

/// The rows of a filter share their inputs if they are as far apart as those of the output.
int64_t sliding_height(const WindowAxis& y, const kernels::ByteDepthwiseKernel& kernel) {
  const bool slides = y.stride == y.dilation && y.kernel % 2 == 1 && y.kernel <= kernel.most_height;
  return slides ? y.kernel : 1;
}

std::vector<int64_t> tap_offsets_of(const IntegerDepthwiseAction& action) {
  const ImageWindow& window = action.window;
  const int64_t step_taps = action.kernels.byte_depthwise->step_taps;
  const int64_t taps = window.y.kernel / action.shape.height * window.x.kernel;
  std::vector<int64_t> offsets(action.shape.steps * step_taps);
  for (int64_t i = 0; int64_t& offset : offsets) {
    // Those that only fill a step have weights of 0.
    const int64_t tap = std::min(i++ % round_up(taps, step_taps), taps - 1);
    offset = tap / window.x.kernel * window.y.dilation * action.padded.size() +
             action.padded.offset_of(tap % window.x.kernel);
  }
  return offsets;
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
      Parameter(zero_points.empty() ? nullptr : builder.constant(zero_points)),
      sliding_height(window.y, kernel)};
  const Weight weights = packed(builder.weight(terms.b.values), format, target);
  DepthwiseLanes lanes(window.channels, target.kernels);
  const bool is_signed = x.type == ElementType::kInt8;
  const std::optional<kernels::ByteResult> requantization = requantization_of(terms, target);

  IntegerDepthwiseAction action{
      .kernels = target.kernels,
      .window = window,
      .padded = PaddedRow(window),
      .shape = {.height = format.height,
                .steps = weights.shape()[1],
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
  action.shape.input_stride = window.y.stride * action.padded.size();
  action.tap_offsets = tap_offsets_of(action);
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
  action.band_rows = choose_band_rows(action);
  action.scratch =
      builder.scratch({target.threads(), action.scratch_size()}, ElementType::kUint8).address;
  builder.emit(std::move(action));
  builder.name_kernel("conv_integer_depthwise");
  builder.set_arithmetic(kernel.step_taps == 4 ? Arithmetic::kInt8 : Arithmetic::kInt16);
  return true;
}

}  // namespace pellucid::cpu
