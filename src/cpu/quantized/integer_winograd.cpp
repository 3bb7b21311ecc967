#include "cpu/quantized/integer_winograd.h"

#include <algorithm>
#include <numeric>

#include <fmt/core.h>

#include "cpu/packed/formats.h"

namespace pellucid::cpu {
namespace {

/// The rows of the tiles in which the kernel multiplies.
constexpr int64_t kTileGroup = 4;

/// The sizes of a convolution that is cut into tiles of `tile` x `tile` outputs.
struct Tiling {
  Tiling(const Shape& input, std::span<const WindowAxis> window, int64_t filter_count, int64_t size)
      : tile(size),
        channels(input[1]),
        filters(filter_count),
        height(window[0].output),
        width(window[1].output),
        tiles(input[0] * down() * across()) {}

  int64_t down() const { return ceil_div(height, tile); }
  int64_t across() const { return ceil_div(width, tile); }
  /// With a tile of 1, those are the direct method's taps.
  int64_t positions() const { return (tile + 2) * (tile + 2); }

  int64_t tile;
  int64_t channels;
  int64_t filters;
  int64_t height;
  int64_t width;
  int64_t tiles;
};

/// Weights come from main memory, since a model's other layers evict them, and fetching overlaps
/// most of the work.
double cycles_of(const Tiling& tiling, const kernels::Kernels& kernels) {
  constexpr double kBytesFetchedPerCycle = 6;
  constexpr double kExposed = 0.25;
  constexpr double kCyclesPerTransformedVector = 5;
  const kernels::IntegerGemmKernels& gemm = integer_gemm_kernels(kernels);
  const bool is_direct = tiling.tile == 1;
  const auto weights = static_cast<double>(tiling.positions() * tiling.channels *
                                           round_up(tiling.filters, kernels.lanes));
  const double arithmetic = weights * static_cast<double>(tiling.tiles) /
                            static_cast<double>(is_direct ? gemm.byte_rate : gemm.int16_rate);
  const double fetching = weights * (is_direct ? 1 : 2) / kBytesFetchedPerCycle;
  const double products =
      std::max(arithmetic, fetching) + kExposed * std::min(arithmetic, fetching);
  if (is_direct) return products;
  const int64_t vectors =
      ceil_div(tiling.channels, 2 * kernels.lanes) + ceil_div(tiling.filters, kernels.lanes);
  return products + kCyclesPerTransformedVector *
                        static_cast<double>(tiling.positions() * tiling.tiles * vectors);
}

struct IntegerWinogradAction {
  const kernels::IntegerWinograd& transforms;
  Tiling tiling;
  IntegerInput input;
  Address filters;
  PlannedIntegerOutput output;
  int64_t block_tiles;
  ColumnParts parts;
  Address scratch;

  int64_t scratch_bytes() const { return transforms.scratch_bytes(tiling.channels, block_tiles); }

  /// Applies the output's table to the pixels of the tiles [first, end).
  void look_up(const Frame& frame, int64_t first, int64_t end,
               const kernels::PackedColumns& columns) const {
    while (first < end) {
      const int64_t band = first / tiling.across();
      const int64_t count = std::min(end, (band + 1) * tiling.across()) - first;
      const int64_t left = first % tiling.across() * tiling.tile;
      const int64_t top = band % tiling.down() * tiling.tile;
      for (int64_t y = top; y < std::min(top + tiling.tile, tiling.height); ++y) {
        const int64_t pixel = (band / tiling.down() * tiling.height + y) * tiling.width + left;
        output.look_up(frame, pixel * output.stride() + columns.first,
                       std::min(count * tiling.tile, tiling.width - left), columns.count);
      }
      first += count;
    }
  }

  void operator()(const Frame& frame) const {
    const int64_t tasks = ceil_div(tiling.tiles, block_tiles) * parts.count;
    frame.threads.for_each(tasks, [&](int64_t task, int thread_id) {
      const int64_t first = task / parts.count * block_tiles;
      const int64_t count = std::min(block_tiles, tiling.tiles - first);
      const kernels::PackedColumns columns =
          parts.of(frame.at<std::byte>(filters), task % parts.count);
      transforms.convolve({
          .input = frame.at<int8_t>(input.bytes.address),
          .channels = tiling.channels,
          .zero_point = input.zero(frame),
          .height = tiling.height,
          .width = tiling.width,
          .first = first,
          .count = count,
          .scratch = frame.at<std::byte>(scratch) + thread_id * scratch_bytes(),
          .filters = columns,
          .output = output.at(frame, columns.first, columns.first),
      });
      if (output.has_table()) look_up(frame, first, first + count, columns);
    });
  }
};

/// A block's transforms should stay in the second-level cache. But each block reads all the
/// filters, so if those do not fit beside them, many tiles must share that cost.
int64_t tiles_per_block(const Tiling& tiling, const kernels::IntegerWinograd& transforms) {
  const auto cache = static_cast<int64_t>(system::l2_cache_bytes());
  const int64_t per_tile = transforms.scratch_bytes(tiling.channels, kTileGroup) / kTileGroup;
  const bool filters_stay = transforms.packed_bytes(tiling.channels, tiling.filters) <= cache / 2;
  const int64_t most = filters_stay ? std::max(3 * kTileGroup, cache / 8 / per_tile)
                                    : std::max(8 * kTileGroup, cache / per_tile);
  return round_up(ceil_div(tiling.tiles, ceil_div(tiling.tiles, most)), kTileGroup);
}

}  // namespace

std::optional<IntegerWinogradChoice> choose_integer_winograd(const Shape& input,
                                                             std::span<const WindowAxis> window,
                                                             const IntegerSource& filters,
                                                             const Target& target) {
  const auto suits = [](const WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  if (!target.builder.options().tune || window.size() != 2 || !std::ranges::all_of(window, suits) ||
      !filters.constant) {
    return std::nullopt;
  }
  const auto cycles = [&](int64_t tile) {
    return cycles_of({input, window, filters.operand.shape[0], tile}, target.kernels);
  };
  std::vector<const kernels::IntegerWinograd*> faster;
  for (const auto& transforms : integer_gemm_kernels(target.kernels).winograd) {
    if (cycles(transforms.tile) < cycles(1)) faster.push_back(&transforms);
  }
  std::ranges::sort(faster, {}, [&](const auto* transforms) { return cycles(transforms->tile); });
  for (const kernels::IntegerWinograd* transforms : faster) {
    Weight form = packed(filters.constant,
                         Int16WinogradFilters{transforms, filters.constant_zero_points}, target);
    if (form.size() > 0) return IntegerWinogradChoice{*transforms, std::move(form)};
  }
  return std::nullopt;
}

void plan_integer_winograd(const IntegerWinogradChoice& choice, const IntegerInput& input,
                           std::vector<WindowAxis> window, const PlannedIntegerOutput& output,
                           const Target& target) {
  PlanBuilder& builder = target.builder;
  const Tiling tiling(input.bytes.shape, window, output.stride(), choice.transforms.tile);
  for (WindowAxis& axis : window) axis.pad_end += round_up(axis.output, tiling.tile) - axis.output;
  IntegerWinogradAction action{
      .transforms = choice.transforms,
      .tiling = tiling,
      .input = input.padded(window, true, target),
      .filters = builder.embed(choice.filters),
      .output = output,
      .block_tiles = tiles_per_block(tiling, choice.transforms),
      .parts = {tiling.filters, integer_gemm_kernels(target.kernels).panel_columns}};
  // With few filters and many threads, smaller blocks are better than idle cores.
  const int64_t least_blocks = ceil_div(target.threads(), action.parts.panels());
  action.block_tiles =
      std::min(action.block_tiles, round_up(ceil_div(tiling.tiles, least_blocks), kTileRows));
  // Each part transforms the inputs for itself, so there are only as many as keep the threads busy.
  const int64_t blocks = ceil_div(tiling.tiles, action.block_tiles);
  if (blocks < 2 * target.threads()) {
    action.parts.count = std::min(action.parts.panels(),
                                  target.threads() / std::gcd<int64_t>(blocks, target.threads()));
  }
  action.scratch =
      builder.scratch({target.threads(), action.scratch_bytes()}, ElementType::kUint8).address;
  builder.emit(std::move(action));

  // A GEMM for each position, and the transforms, which take at most this for each value.
  const int64_t transform_flops = tiling.tile == 4 ? 7 : 2;
  builder.count_executed_flops(tiling.positions() * tiling.tiles *
                               (2 * tiling.channels * tiling.filters +
                                transform_flops * (tiling.channels + tiling.filters)));
  builder.name_kernel(fmt::format("conv_integer_winograd_f{}", tiling.tile));
  builder.set_arithmetic(Arithmetic::kInt16);
}

}  // namespace pellucid::cpu
