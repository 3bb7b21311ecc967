// A grouped convolution whose groups have too few outputs to fill a vector, on the depthwise
// kernel. An input row becomes one row for each input channel of a group, in which that channel is
// repeated for the group's outputs. Those rows are then further taps of a depthwise filter.

#include <algorithm>
#include <array>

#include "cpu/conv/convolution.h"
#include "cpu/conv/image_window.h"
#include "cpu/packed/formats.h"

namespace pellucid::cpu {
namespace {

/// Of the depthwise filter, and of the input under one window.
constexpr int64_t kMostRows = 64;

/// Writes each of `count` values, which lie `stride` apart, `times` times. With kTimes 0 the
/// compiler does not know how often.
template <int64_t kTimes>
void repeat_each(const float* from, int64_t stride, int64_t count, int64_t times, float* to) {
  if constexpr (kTimes != 0) times = kTimes;
  for (int64_t i = 0; i < count; ++i, from += stride, to += times) {
    const float value = *from;
#pragma GCC unroll 8
    for (int64_t k = 0; k < times; ++k) to[k] = value;
  }
}

auto repeater_for(int64_t times) {
  return times == 2   ? repeat_each<2>
         : times == 4 ? repeat_each<4>
         : times == 8 ? repeat_each<8>
                      : repeat_each<0>;
}

struct NarrowGroupsAction {
  int64_t row_size() const { return window.x.input * groups * outputs; }
  int64_t slots() const { return (window.y.kernel - 1) * window.y.dilation + 1; }
  /// For each thread: a ring of the repeated rows under a window, and a row of zeros.
  int64_t scratch_size() const { return round_up((slots() * inputs + 1) * row_size(), 16); }

  void run_rows(const Frame& frame, int64_t begin, int64_t end, int thread_id) const {
    const WindowAxis& y = window.y;
    const int64_t channels = groups * outputs;
    float* const ring = frame.at(scratch) + thread_id * scratch_size();
    const int64_t zeros = slots() * inputs * row_size();
    std::fill_n(ring + zeros, row_size(), 0.0F);
    std::array<int64_t, kMostRows> held;
    held.fill(-1);
    std::array<int64_t, kMostRows> offsets{};
    kernels::RowWindow across = window.row_window();
    across.channels = channels;

    for (int64_t row = begin; row < end; ++row) {
      const TapRange taps(y, row % y.output);
      offsets.fill(zeros);
      for (int64_t tap = taps.begin; tap < taps.end; ++tap) {
        const int64_t source = window.first_row_under(row, taps) + (tap - taps.begin) * y.dilation;
        const bool is_new = std::exchange(held[source % slots()], source) != source;
        for (int64_t j = 0; j < inputs; ++j) {
          const int64_t offset = offsets[j * y.kernel + tap] =
              (source % slots() * inputs + j) * row_size();
          if (!is_new) continue;
          repeater_for(outputs)(frame.at(input) + source * window.input_row_size() + j, inputs,
                                window.x.input * groups, outputs, ring + offset);
        }
      }
      const int64_t place = row * window.x.output * channels;
      kernels.depthwise({
          .window = across,
          .input = {ring, offsets.data(), inputs * y.kernel},
          .weights = frame.at(filters),
          .weights_stride = inputs * y.kernel * window.x.kernel * kernels.lanes,
          .output = frame.at(output) + place,
          .epilogue = epilogue.at(frame, place),
      });
    }
  }

  void operator()(const Frame& frame) const {
    // Each range begins with an empty ring.
    const int64_t grain = std::max(2 * slots(), ceil_div(kGrain / 4, inputs * row_size()));
    frame.threads.for_ranges(
        window.output_rows(), grain,
        [&](int64_t begin, int64_t end, int thread_id) { run_rows(frame, begin, end, thread_id); });
  }

  const kernels::Kernels& kernels;
  ImageWindow window;
  int64_t groups;
  /// The channels of one group.
  int64_t inputs;
  int64_t outputs;
  Address input;
  Address filters;
  Address output;
  PlannedEpilogue epilogue;
  Address scratch;
};

}  // namespace

bool has_narrow_groups(const Convolution& convolution, const Target& target) {
  const std::vector<WindowAxis>& window = convolution.window;
  const int64_t lanes = target.kernels.lanes;
  // A repeated value must meet several weights to be worth writing, and a sequence is one long row
  // for one thread.
  if (window.size() != 2 || window[0].kernel * window[1].kernel < 4 * window[0].stride ||
      !convolution.constant_filters(target)) {
    return false;
  }
  return 2 * convolution.output_channels <= convolution.groups * lanes &&
         convolution.output_channels >= 2 * lanes &&
         convolution.input_channels() / convolution.groups * window[0].kernel <= kMostRows &&
         window[0].kernel * window[0].dilation <= kMostRows;
}

void plan_narrow_groups(const Convolution& convolution, const Target& target) {
  PlanBuilder& builder = target.builder;
  const Operand input = builder.input(convolution.source, channels_last(4));
  const auto [output, epilogue] = convolution.plan_output(target);
  NarrowGroupsAction action{
      .kernels = target.kernels,
      .window = {convolution.input, convolution.window},
      .groups = convolution.groups,
      .inputs = convolution.input_channels() / convolution.groups,
      .outputs = convolution.output_channels / convolution.groups,
      .input = input.address,
      .filters = embed_packed(convolution.constant_filters(target), DepthwiseFilters{}, target),
      .output = output.address,
      .epilogue = epilogue,
  };
  action.scratch = builder.scratch({target.threads(), action.scratch_size()}).address;
  builder.emit(std::move(action));
  builder.name_kernel("conv_narrow_groups");
}

}  // namespace pellucid::cpu
