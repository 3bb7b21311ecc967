// 3 x 3 convolution with less arithmetic: tiles of the input are transformed, multiplied with the
// transformed filters position by position, and transformed back.

#include <algorithm>
#include <cstring>

#include <fmt/core.h>

#include "cpu/conv/convolution.h"
#include "cpu/conv/direct_tiles.h"
#include "cpu/matmul/gemm.h"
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

/// At fast precision the methods' results differ too much for a batch to have a say.
int64_t tiles_to_choose_by(const Convolution& convolution, int64_t tile) {
  return (convolution.is_fast ? 1 : convolution.input[0]) * tiles_in_image(convolution, tile);
}

/// F(4 x 4) makes the factors' rounding errors five times as large, so its slices are short. That
/// is no help to float16, so there it stays float32.
Slicing slicing_of(const Convolution& convolution, const kernels::Winograd* winograd,
                   const Target& target) {
  const int64_t depth = convolution.input_channels() * (winograd != nullptr ? 1 : 9);
  const bool magnifies = winograd != nullptr && winograd->tile == 4;
  Slicing slicing(offsets_of({{depth}, {1}}), convolution.output_channels, target.kernels,
                  kernels::kMostSliceLength / (magnifies ? 4 : 1));
  if (magnifies && target.kernels.fast->uses_float16) slicing.relative_time = 1;
  return slicing;
}

/// Cycles for `rows` rows in all to be multiplied, each by one of `matrices` matrices of weights.
/// Those come from main memory, since a model's other layers evict them, and fetching overlaps most
/// of the work.
double gemm_cycles(const Convolution& convolution, const kernels::Winograd* winograd,
                   int64_t matrices, int64_t rows, const Target& target) {
  constexpr double kMultiplyAddsPerCycle = 2;  // Of whole vectors.
  constexpr double kFloatsFetchedPerCycle = 1.25;
  constexpr double kExposed = 0.25;
  const int64_t lanes = target.kernels.lanes;
  const auto weights = static_cast<double>(convolution.input_channels() *
                                           round_up(convolution.output_channels, lanes));
  double arithmetic =
      weights * static_cast<double>(rows) / static_cast<double>(lanes) / kMultiplyAddsPerCycle;
  double fetching = static_cast<double>(matrices) * weights / kFloatsFetchedPerCycle;
  if (convolution.is_fast) {
    if (const Slicing slicing = slicing_of(convolution, winograd, target); slicing.gains()) {
      arithmetic *= slicing.relative_time;
      fetching /= 2;
    }
  }
  return std::max(arithmetic, fetching) + kExposed * std::min(arithmetic, fetching);
}

double winograd_cycles(const Convolution& convolution, const kernels::Winograd& winograd,
                       const Target& target) {
  constexpr double kCyclesPerTransformedVector = 4;
  const int64_t lanes = target.kernels.lanes;
  const int64_t tiles = tiles_to_choose_by(convolution, winograd.tile);
  const int64_t vectors =
      ceil_div(convolution.input_channels(), lanes) + ceil_div(convolution.output_channels, lanes);
  return gemm_cycles(convolution, &winograd, matrices_of(winograd), positions_of(winograd) * tiles,
                     target) +
         kCyclesPerTransformedVector *
             static_cast<double>(positions_of(winograd) * tiles * vectors);
}

/// Room for the transforms of a block of tiles.
struct Transforms {
  Transforms(int64_t tiles, int64_t channels, int64_t positions)
      : tile_stride(round_up(channels, kLine)),
        // An odd number of cache lines, so that a tile's positions fall into different sets.
        position_stride((tiles * tile_stride / kLine | 1) * kLine),
        size(positions * position_stride) {}

  static constexpr int64_t kLine = 16;
  int64_t tile_stride;
  int64_t position_stride;
  int64_t size;
};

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
  /// The guard's mark for each tile.
  Address is_direct;

  int64_t tiles;
  int64_t blocks;
  /// Whether all threads work on each block together, instead of on blocks of their own.
  bool together;
  Transforms before;
  Transforms after;
  Address scratch;

  void run_block(const Frame& frame, int64_t block, int thread_id, const Threads& threads) const {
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
                                    frame.at<bool>(is_direct) + first + begin};
    };

    kernels::WinogradInput images = input_geometry;
    images.data = frame.at(input);
    images.zeros = frame.at(zeros);
    const kernels::WinogradGuard guard{channel_weights.values<float>().data(), output_size.height,
                                       output_size.width};
    threads.for_ranges(count, 1, [&](int64_t begin, int64_t end, int) {
      const kernels::WinogradTiles some = part(transformed, before, begin, end);
      winograd.input(images, some);
      winograd.screen(images, guard, some);
    });
    const int64_t depth = images.size.channels;
    const int64_t matrix_size = depth * round_up(output_size.channels, kernels.lanes);
    threads.for_each(std::ssize(pairings), [&](int64_t task, int inner_thread_id) {
      const auto [matrix, position] = pairings[task];
      const kernels::Gemm gemm{.a = transformed + position * before.position_stride,
                               .a_stride = before.tile_stride,
                               .depth_offsets = depth_offsets.data(),
                               .depth = depth,
                               .b = floats_at(frame, filters, matrix * matrix_size),
                               .c = {multiplied + position * after.position_stride,
                                     after.tile_stride, count, output_size.channels}};
      if (!fast) return kernels.multiply(gemm);
      fast->round(frame, gemm, matrix, together ? inner_thread_id : thread_id);
      fast->multiply(frame, gemm, matrix, 0, together ? inner_thread_id : thread_id);
    });
    threads.for_ranges(count, 1, [&](int64_t begin, int64_t end, int inner_thread_id) {
      const kernels::WinogradTiles some = part(multiplied, after, begin, end);
      direct.run(frame, images, some, together ? inner_thread_id : thread_id);
      winograd.output(some, epilogue.at(frame), frame.at(output), output_size);
    });
  }

  void operator()(const Frame& frame) const {
    const Threads alone;
    (together ? alone : frame.threads).for_each(blocks, [&](int64_t block, int thread_id) {
      run_block(frame, block, thread_id, together ? frame.threads : alone);
    });
  }
};

/// A block's transforms should stay in the second-level cache. But each block reads all the
/// filters, so the larger those are, the more tiles must share that cost: enough for
/// their transforms to be twice the filters' size, and for two of a GEMM's own tiles.
int64_t tiles_per_block(const Convolution& convolution, const kernels::Winograd& winograd) {
  const int64_t cache = l2_cache_floats();
  const int64_t per_tile =
      positions_of(winograd) * (convolution.input_channels() + convolution.output_channels);
  const int64_t filters =
      matrices_of(winograd) * convolution.input_channels() * convolution.output_channels;
  return std::max<int64_t>({2 * kTileRows, cache / 2 / per_tile, filters / per_tile * 2});
}

}  // namespace

std::optional<WinogradChoice> choose_winograd(const Convolution& convolution, const Target& target,
                                              const kernels::Winograd* required) {
  const auto suits = [&](const WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == convolution.window[0].stride && axis.dilation == 1;
  };
  if (!target.builder.options().tune || convolution.groups != 1 || convolution.window.size() != 2 ||
      !std::ranges::all_of(convolution.window, suits) || !convolution.constant_filters(target)) {
    return std::nullopt;
  }
  const kernels::Winograd* best = nullptr;
  const double direct =
      gemm_cycles(convolution, nullptr, 9, 9 * tiles_to_choose_by(convolution, 1), target);
  double least = direct;
  for (const kernels::Winograd& winograd : target.kernels.winograd) {
    if (winograd.stride != convolution.window[0].stride) continue;
    const double cycles = winograd_cycles(convolution, winograd, target);
    if (required != nullptr ? &winograd == required : cycles < least)
      std::tie(best, least) = std::pair(&winograd, cycles);
  }
  if (best == nullptr) return std::nullopt;
  Tensor weights =
      packed(convolution.constant_filters(target), WinogradChannelWeights{}, target).plain();
  if (weights.size() == 0) return std::nullopt;
  return WinogradChoice{*best, std::move(weights), least / direct};
}

void plan_winograd(const Convolution& convolution, const WinogradChoice& choice,
                   const Target& target) {
  const Operand input = target.builder.input(convolution.source, channels_last(4));
  const auto [output, epilogue] = convolution.plan_output(target);
  emit_winograd(convolution, choice, input.address, output.address, epilogue, target);
}

void emit_winograd(const Convolution& convolution, const WinogradChoice& choice, Address input,
                   Address output, const PlannedEpilogue& epilogue, const Target& target) {
  const kernels::Winograd& winograd = choice.transforms;
  PlanBuilder& builder = target.builder;
  const int64_t channels = convolution.input_channels();
  const WindowAxis& y = convolution.window[0];
  const WindowAxis& x = convolution.window[1];

  const int64_t positions = positions_of(winograd);
  const int64_t tiles = convolution.input[0] * tiles_in_image(convolution, winograd.tile);
  const int64_t blocks = ceil_div(tiles, tiles_per_block(convolution, winograd));
  // With few blocks each, threads would finish far apart.
  const bool together = blocks < 3 * target.threads();
  const Transforms before(ceil_div(tiles, blocks), channels, positions);
  const Transforms after(ceil_div(tiles, blocks), convolution.output_channels, positions);
  const Weight& filters = convolution.constant_filters(target);
  const WinogradFilters format{&winograd};
  std::optional<FastProduct> fast;
  if (convolution.is_fast) {
    fast = FastProduct::of_constant(filters,
                                    {format, 0, matrices_of(winograd), convolution.output_channels},
                                    slicing_of(convolution, &winograd, target), target);
    if (fast) fast->reserve(ceil_div(tiles, blocks), target);
  }
  builder.emit(WinogradAction{
      .kernels = target.kernels,
      .winograd = winograd,
      .input = input,
      .input_geometry = {nullptr, {y.input, x.input, channels}, y.pad_begin, x.pad_begin},
      .zeros = builder.embed(Tensor::of({channels}, std::vector<float>(channels))),
      .filters = fast ? Address() : embed_packed(filters, format, target),
      .fast = fast,
      .output = output,
      .output_size = {y.output, x.output, convolution.output_channels},
      .epilogue = epilogue,
      .depth_offsets = offsets_of({{channels}, {1}}),
      .pairings = pairings_of(winograd),
      .channel_weights = choice.channel_weights,
      .direct = {convolution, winograd, target},
      .is_direct = builder.scratch({tiles}, ElementType::kBool).address,
      .tiles = tiles,
      .blocks = blocks,
      .together = together,
      .before = before,
      .after = after,
      .scratch =
          builder.scratch({together ? 1 : target.threads(), before.size + after.size}).address,
  });
  // A GEMM for each position, and the transforms, which take at most this for each value.
  const int64_t transform_flops = winograd.tile == 4 ? 7 : 2;
  builder.count_executed_flops(positions * tiles *
                               (2 * channels * convolution.output_channels +
                                transform_flops * (channels + convolution.output_channels)));
  builder.name_kernel(
      fmt::format("conv_winograd_f{}{}", winograd.tile, winograd.stride == 2 ? "s2" : ""));
}

}  // namespace pellucid::cpu
