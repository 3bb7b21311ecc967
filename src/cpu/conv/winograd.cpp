// 3 x 3 convolution with less arithmetic: tiles of the input are transformed, multiplied with the
// transformed filters position by position, and transformed back. Each group is a convolution of
// its own.

#include <algorithm>
#include <cstring>

#include <fmt/core.h>

#include "cpu/conv/convolution.h"
#include "cpu/conv/direct_tiles.h"
#include "cpu/conv/winograd_costs.h"
#include "cpu/matmul/gemm.h"
#include "cpu/movement/pixels.h"
#include "cpu/packed/formats.h"

namespace pellucid::cpu {
namespace {

int64_t positions_of(const kernels::Winograd& winograd) {
  return int64_t{winograd.side} * winograd.side;
}

/// A position in a tile, and which of the transformed filters' matrices it is multiplied with.
struct Pairing {
  int64_t matrix = 0;
  int64_t position = 0;
};

/// In the order of the matrices, so that each is fetched once.
std::vector<Pairing> pairings_of(const kernels::Winograd& winograd) {
  const int64_t last = winograd.filter_side - 1;
  std::vector<Pairing> pairings;
  for (int64_t y = 0; y < winograd.side; ++y) {
    for (int64_t x = 0; x < winograd.side; ++x) {
      pairings.push_back(
          {std::min(y, last) * winograd.filter_side + std::min(x, last), y * winograd.side + x});
    }
  }
  std::ranges::stable_sort(pairings, {}, &Pairing::matrix);
  return pairings;
}

int64_t tiles_in_image(const Convolution& convolution, int64_t tile) {
  return ceil_div(convolution.window[0].output, tile) *
         ceil_div(convolution.window[1].output, tile);
}

/// Nothing where the products are float32, as those of groups are. F(4 x 4) makes the factors'
/// rounding errors five times as large, so its slices are short. That is no help to float16, so
/// there it stays float32.
std::optional<Slicing> slicing_of(const Convolution& convolution, const kernels::Winograd& winograd,
                                  const Target& target) {
  if (!convolution.is_fast || convolution.groups != 1) return std::nullopt;
  const bool magnifies = winograd.tile == 4;
  Slicing slicing(offsets_of({{convolution.input_channels()}, {1}}), convolution.output_channels,
                  target.kernels, kernels::kMostSliceLength / (magnifies ? 4 : 1));
  if (magnifies && target.kernels.fast->uses_float16) slicing.relative_time = 1;
  return slicing;
}

double winograd_cycles(const Convolution& convolution, const kernels::Winograd& winograd,
                       const Target& target) {
  // With stride 2 more of them are inputs, which the guard screens too.
  const double cycles_per_vector = winograd.stride == 1 ? 4 : 8;
  // At each position: a GEMM so small starts slowly, and the guard judges each group alone.
  constexpr double kCyclesPerGroup = 20;
  const int64_t groups = convolution.groups > 1 ? convolution.groups : 0;
  const int64_t lanes = target.kernels.lanes;
  const int64_t rows = positions_of(winograd) * images_to_choose_by(convolution) *
                       tiles_in_image(convolution, winograd.tile);
  const int64_t vectors = convolution.groups * (ceil_div(convolution.group_inputs(), lanes) +
                                                ceil_div(convolution.group_outputs(), lanes));
  return gemm_cycles(convolution, matrices_of(winograd), rows,
                     slicing_of(convolution, winograd, target), target) +
         cycles_per_vector * static_cast<double>(rows * vectors) +
         kCyclesPerGroup * static_cast<double>(rows * groups);
}

struct WinogradAction {
  const kernels::Kernels& kernels;
  const kernels::Winograd& winograd;
  Address input;
  kernels::WinogradInput input_geometry;
  Address zeros;
  /// One of these two has the transformed filters.
  Address filters;
  std::optional<FastProduct> fast;
  Address output;
  kernels::ImageSize output_size;
  PlannedEpilogue epilogue;
  std::vector<int64_t> depth_offsets;
  std::vector<Pairing> pairings;
  Tensor channel_weights;
  DirectTiles direct;
  /// The guard's mark for each tile of each group.
  Address is_direct;

  int64_t groups;
  /// Of each group.
  int64_t tiles;
  int64_t blocks;
  /// See BlockSharing.
  bool together;
  Panels panels;
  /// Of the panels, for the tasks of one position.
  int64_t parts;
  Transforms before;
  Transforms after;
  Address scratch;

  /// Writes the sums of each tile that is marked as direct in the place of its products.
  void convolve_marked(const Frame& frame, const kernels::WinogradTiles& some, int64_t group,
                       int thread_id) const {
    if (std::none_of(some.is_direct, some.is_direct + some.count, std::identity())) return;
    DirectTiles::Queue queue(direct, frame, frame.at(input), group, thread_id);
    const int64_t side = winograd.tile;
    for (int64_t i = 0; i < some.count; ++i) {
      const int64_t row = (some.first + i) / some.across;
      const int64_t column = (some.first + i) % some.across;
      for (int64_t place = 0; some.is_direct[i] && place < side * side; ++place) {
        queue.add({.image = row / some.down,
                   .y = row % some.down * side + place / side,
                   .x = column * side + place % side,
                   .sums = some.data + place * some.position_stride + i * some.tile_stride});
      }
    }
    queue.flush();
  }

  void run_block(const Frame& frame, int64_t block, int64_t group, int thread_id,
                 const Threads& threads) const {
    const int64_t first = tiles * block / blocks;
    const int64_t count = tiles * (block + 1) / blocks - first;
    float* const transformed = frame.at(scratch) + thread_id * (before.size + after.size);
    float* const multiplied = transformed + before.size;
    const auto part = [&](float* data, const Transforms& layout, int64_t begin, int64_t end) {
      return kernels::WinogradTiles{first + begin,
                                    end - begin,
                                    ceil_div(output_size.width, winograd.tile),
                                    ceil_div(output_size.height, winograd.tile),
                                    data + begin * layout.tile_stride,
                                    layout.position_stride,
                                    layout.tile_stride,
                                    frame.at<bool>(is_direct) + group * tiles + first + begin};
    };

    kernels::WinogradInput images = input_geometry;
    const int64_t depth = images.size.channels;
    images.data = frame.at(input) + group * depth;
    images.zeros = frame.at(zeros);
    const kernels::WinogradGuard guard{channel_weights.values<float>().data() + group * depth,
                                       output_size.height, output_size.width};
    threads.for_ranges(count, 1, [&](int64_t begin, int64_t end, int) {
      const kernels::WinogradTiles some = part(transformed, before, begin, end);
      winograd.input(images, some);
      winograd.screen(images, guard, some);
    });
    const int64_t matrix_size = depth * round_up(output_size.channels, kernels.lanes);
    const int64_t first_matrix = group * matrices_of(winograd);
    threads.for_each(std::ssize(pairings) * parts, [&](int64_t task, int inner_thread_id) {
      const auto [matrix, position] = pairings[task / parts];
      const int64_t column = panels.start(panels.count() * (task % parts) / parts);
      const int64_t end = panels.start(panels.count() * (task % parts + 1) / parts);
      const kernels::Gemm gemm{
          .a = transformed + position * before.position_stride,
          .a_stride = before.tile_stride,
          .depth_offsets = depth_offsets.data(),
          .depth = depth,
          .b = floats_at(frame, filters, (first_matrix + matrix) * matrix_size + column * depth),
          .c = {multiplied + position * after.position_stride + column, after.tile_stride, count,
                end - column}};
      if (!fast) return kernels.multiply(gemm);
      fast->round(frame, gemm, matrix, together ? inner_thread_id : thread_id);
      fast->multiply(frame, gemm, matrix, column, together ? inner_thread_id : thread_id);
    });
    threads.for_ranges(count, 1, [&](int64_t begin, int64_t end, int inner_thread_id) {
      const kernels::WinogradTiles some = part(multiplied, after, begin, end);
      convolve_marked(frame, some, group, together ? inner_thread_id : thread_id);
      const int64_t channel = group * output_size.channels;
      winograd.output(some, epilogue.at(frame, channel, channel), frame.at(output) + channel,
                      output_size);
    });
  }

  void operator()(const Frame& frame) const {
    const Threads alone;
    (together ? alone : frame.threads).for_each(blocks * groups, [&](int64_t task, int thread_id) {
      run_block(frame, task / groups, task % groups, thread_id, together ? frame.threads : alone);
    });
  }
};

/// A block's transforms should stay in the second-level cache. But each block reads all the
/// filters, so the larger those are, the more tiles must share that cost: enough for
/// their transforms to be twice the filters' size, and for two of a GEMM's own tiles.
int64_t tiles_per_block(const Convolution& convolution, const kernels::Winograd& winograd) {
  const int64_t cache = l2_cache_floats();
  const int64_t per_tile =
      positions_of(winograd) * (convolution.group_inputs() + convolution.group_outputs());
  const int64_t filters =
      matrices_of(winograd) * convolution.group_inputs() * convolution.group_outputs();
  return std::max<int64_t>({2 * kTileRows, cache / 2 / per_tile, filters / per_tile * 2});
}

}  // namespace

std::optional<WinogradChoice> choose_winograd(const Convolution& convolution, const Target& target,
                                              const kernels::Winograd* required) {
  const auto suits = [&](const WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == convolution.window[0].stride && axis.dilation == 1;
  };
  if (!target.builder.options().tune || convolution.window.size() != 2 ||
      (convolution.groups != 1 && !has_channels_to_guard(convolution)) ||
      !std::ranges::all_of(convolution.window, suits) || !convolution.constant_filters(target)) {
    return std::nullopt;
  }
  const kernels::Winograd* best = nullptr;
  const double direct = direct_cycles(convolution, target);
  double least = direct;
  for (const kernels::Winograd& winograd : target.kernels.convolution->squares) {
    if (winograd.stride != convolution.window[0].stride) continue;
    const double cycles = winograd_cycles(convolution, winograd, target);
    if (required != nullptr ? &winograd == required : cycles < least)
      std::tie(best, least) = std::pair(&winograd, cycles);
  }
  if (best == nullptr) return std::nullopt;
  std::optional<Tensor> weights = guard_weights(convolution, target);
  if (!weights) return std::nullopt;
  return WinogradChoice{*best, *std::move(weights), least / direct};
}

void plan_winograd(const Convolution& convolution, const WinogradChoice& choice,
                   const Target& target) {
  const Operand input = input_by_pixels(convolution.source, target.builder);
  const auto [output, epilogue] = convolution.plan_output_by_pixels(target);
  emit_winograd(convolution, choice, {input.address, pixel_stride(input)},
                {output.address, pixel_stride(output)}, epilogue, target);
}

void emit_winograd(const Convolution& convolution, const WinogradChoice& choice, Pixels input,
                   Pixels output, const PlannedEpilogue& epilogue, const Target& target) {
  const kernels::Winograd& winograd = choice.transforms;
  PlanBuilder& builder = target.builder;
  const int64_t groups = convolution.groups;
  const int64_t channels = convolution.group_inputs();
  const int64_t outputs = convolution.group_outputs();
  const WindowAxis& y = convolution.window[0];
  const WindowAxis& x = convolution.window[1];

  const int64_t positions = positions_of(winograd);
  const int64_t tiles = convolution.input[0] * tiles_in_image(convolution, winograd.tile);
  const auto [together, blocks] = BlockSharing(
      ceil_div(tiles, tiles_per_block(convolution, winograd)), groups, target.threads());
  const Panels panels(target.kernels, outputs);
  const Transforms before(ceil_div(tiles, blocks), channels, positions);
  const Transforms after(ceil_div(tiles, blocks), outputs, positions);
  const Weight& filters = convolution.constant_filters(target);
  const WinogradFilters format{&winograd, groups};
  std::optional<FastProduct> fast;
  if (const auto slicing = slicing_of(convolution, winograd, target)) {
    fast = FastProduct::of_constant(filters, {format, 0, matrices_of(winograd), outputs}, *slicing,
                                    target);
    if (fast) fast->reserve(ceil_div(tiles, blocks), target);
  }
  builder.emit(WinogradAction{
      .kernels = target.kernels,
      .winograd = winograd,
      .input = input.address,
      .input_geometry =
          {nullptr, {y.input, x.input, channels, input.stride}, y.pad_begin, x.pad_begin},
      .zeros = builder.embed(Tensor::of({channels}, std::vector<float>(channels))),
      .filters = fast ? Address() : embed_packed(filters, format, target),
      .fast = fast,
      .output = output.address,
      .output_size = {y.output, x.output, outputs, output.stride},
      .epilogue = epilogue,
      .depth_offsets = offsets_of({{channels}, {1}}),
      .pairings = pairings_of(winograd),
      .channel_weights = choice.channel_weights,
      .direct = {convolution, input.stride, target},
      .is_direct = builder.scratch({groups, tiles}, ElementType::kBool).address,
      .groups = groups,
      .tiles = tiles,
      .blocks = blocks,
      .together = together,
      .panels = panels,
      .parts = together
                   ? std::min(ceil_div(4 * int64_t{target.threads()}, positions), panels.count())
                   : 1,
      .before = before,
      .after = after,
      .scratch =
          builder.scratch({together ? 1 : target.threads(), before.size + after.size}).address,
  });
  // A GEMM for each position, and the transforms, which take at most this for each value.
  const int64_t transform_flops = winograd.tile == 4 ? 7 : 2;
  builder.count_executed_flops(groups * positions * tiles *
                               (2 * channels * outputs + transform_flops * (channels + outputs)));
  builder.name_kernel(
      fmt::format("conv_winograd_f{}{}", winograd.tile, winograd.stride == 2 ? "s2" : ""));
}

}  // namespace pellucid::cpu
