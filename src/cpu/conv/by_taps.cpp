// A convolution whose windows lie largely in the padding, as with a dilation near the map's size.
// Outputs whose windows have the same taps inside the input form a region, which takes one GEMM
// for each of those taps and none for the others.

#include <algorithm>

#include "cpu/conv/convolution.h"
#include "cpu/conv/image_window.h"
#include "cpu/matmul/packing.h"

namespace pellucid::cpu {
namespace {

/// Neighbouring outputs along an axis that have the same taps inside the input.
struct Stretch {
  int64_t first;
  int64_t count;
  TapRange taps;
};

std::vector<Stretch> stretches_of(const WindowAxis& axis) {
  std::vector<Stretch> stretches;
  for (int64_t output = 0; output < axis.output; ++output) {
    const TapRange taps(axis, output);
    if (stretches.empty() || stretches.back().taps.begin != taps.begin ||
        stretches.back().taps.end != taps.end) {
      stretches.push_back({output, 0, taps});
    }
    ++stretches.back().count;
  }
  return stretches;
}

struct ByTapsAction {
  struct Tap {
    /// From an output's first tap inside the input.
    int64_t input_offset;
    int64_t matrix;
  };
  /// Some outputs of one region.
  struct Block {
    int64_t first;
    int64_t count;
    std::vector<Tap> taps;
  };

  /// The sums gather in `tile`, since a region's outputs are not evenly spaced.
  void run_block(const Frame& frame, const Block& block, int64_t column, int64_t width,
                 float* tile) const {
    const kernels::Epilogue whole = epilogue.at(frame, column, column);
    const int64_t depth = std::ssize(depth_offsets);
    for (int64_t i = 0; whole.residual != nullptr && i < block.count; ++i) {
      std::copy_n(whole.residual + places[block.first + i], width, tile + i * width);
    }
    for (const Tap& tap : block.taps) {
      const bool is_first = &tap == &block.taps.front();
      kernels::Epilogue rest = &tap == &block.taps.back() ? whole : kernels::Epilogue{};
      rest.bias = is_first ? whole.bias : nullptr;
      rest.residual = is_first && whole.residual == nullptr ? nullptr : tile;
      kernels.multiply(
          {.a = frame.at(input) + tap.input_offset,
           .row_offsets = &origins[block.first],
           .depth_offsets = depth_offsets.data(),
           .depth = depth,
           .b = frame.at(filters) + (tap.matrix * panels.padded_columns() + column) * depth,
           .c = {tile, width, block.count, width},
           .epilogue = rest});
    }
    for (int64_t i = 0; i < block.count; ++i) {
      std::copy_n(tile + i * width, width, frame.at(output) + places[block.first + i] + column);
    }
  }

  void operator()(const Frame& frame) const {
    frame.threads.for_each(std::ssize(blocks) * parts, [&](int64_t task, int thread_id) {
      const auto start = [&](int64_t part) { return panels.start(panels.count() * part / parts); };
      const int64_t column = start(task % parts);
      run_block(frame, blocks[task / parts], column, start(task % parts + 1) - column,
                frame.at(tiles) + thread_id * tile_size);
    });
  }

  const kernels::Kernels& kernels;
  Address input;
  Address filters;
  Address output;
  PlannedEpilogue epilogue;
  Panels panels;
  std::vector<int64_t> depth_offsets;
  /// For each output, region by region: its first tap inside the input, and its own place.
  std::vector<int64_t> origins;
  std::vector<int64_t> places;
  std::vector<Block> blocks;
  /// Into which the columns are cut.
  int64_t parts = 1;
  Address tiles;
  int64_t tile_size = 0;
};

void append_offsets(const Layout& layout, int64_t start, std::vector<int64_t>& offsets) {
  for (const int64_t offset : offsets_of(layout)) offsets.push_back(start + offset);
}

void add_region(ByTapsAction& action, std::span<const Stretch> region,
                std::span<const WindowAxis> window, const Layout& x, const Layout& y,
                int64_t most_rows) {
  Layout origins{{x.shape[0]}, {x.strides[0]}};
  Layout places{{y.shape[0]}, {y.strides[0]}};
  Layout patch;
  Layout matrices;
  int64_t first_origin = 0;
  int64_t first_place = 0;
  int64_t first_matrix = 0;
  for (size_t i = 0; i < window.size(); ++i) {
    const WindowAxis& axis = window[i];
    const auto& [first, count, taps] = region[i];
    origins.shape.push_back(count);
    origins.strides.push_back(axis.stride * x.strides[i + 2]);
    first_origin +=
        (first * axis.stride - axis.pad_begin + taps.begin * axis.dilation) * x.strides[i + 2];
    places.shape.push_back(count);
    places.strides.push_back(y.strides[i + 2]);
    first_place += first * y.strides[i + 2];
    patch.shape.push_back(taps.count());
    patch.strides.push_back(axis.dilation * x.strides[i + 2]);
    for (int64_t& stride : matrices.strides) stride *= axis.kernel;
    matrices.strides.push_back(1);
    first_matrix = first_matrix * axis.kernel + taps.begin;
  }
  matrices.shape = patch.shape;
  std::vector<ByTapsAction::Tap> taps;
  const std::vector<int64_t> indices = offsets_of(matrices);
  for (const int64_t offset : offsets_of(patch))
    taps.push_back({offset, first_matrix + indices[taps.size()]});

  const int64_t rows = places.size();
  const int64_t blocks = ceil_div(rows, most_rows);
  for (int64_t block = 0; block < blocks; ++block) {
    const int64_t row = block_start(rows, blocks, block);
    action.blocks.push_back(
        {std::ssize(action.places) + row, block_start(rows, blocks, block + 1) - row, taps});
  }
  append_offsets(origins, first_origin, action.origins);
  append_offsets(places, first_place, action.places);
}

}  // namespace

double share_by_taps(const Convolution& convolution, const Target& target) {
  // Shallower GEMMs spend too long on their sums' way to and from the tile.
  constexpr int64_t kLeastChannels = 32;
  // A region waits for its weights about as long as this many more rows would take.
  constexpr double kRowsOfFetching = 6;
  if (convolution.groups != 1 || convolution.input_channels() < kLeastChannels ||
      !convolution.constant_filters(target)) {
    return 1;
  }
  double work = static_cast<double>(convolution.input[0]);
  double direct_rows = work;
  double gemms = 1;
  double taps = 1;
  for (const WindowAxis& axis : convolution.window) {
    int64_t inside = 0;
    int64_t distinct = 0;
    for (const Stretch& stretch : stretches_of(axis)) {
      if (stretch.taps.count() == 0) return 1;
      inside += stretch.count * stretch.taps.count();
      distinct += stretch.taps.count();
    }
    work *= static_cast<double>(inside);
    gemms *= static_cast<double>(distinct);
    direct_rows *= static_cast<double>(axis.output);
    taps *= static_cast<double>(axis.kernel);
  }
  return (work + kRowsOfFetching * gemms) / (taps * (direct_rows + kRowsOfFetching));
}

void plan_by_taps(const Convolution& convolution, const Target& target) {
  PlanBuilder& builder = target.builder;
  const Operand x = builder.input(convolution.source, channels_last(convolution.rank()));
  const auto [y, epilogue] = convolution.plan_output(target);
  const Operand filters = packing_source(convolution.filters, target);
  const int64_t channels = convolution.input_channels();
  const int64_t columns = convolution.output_channels;
  const int64_t taps = filters.size() / (channels * columns);
  ByTapsAction action{
      .kernels = target.kernels,
      .input = x.address,
      .filters = plan_packing(convolution.filters, filters,
                              {offsets_of({{taps}, {1}}), columns, channels * taps, channels, taps},
                              target),
      .output = y.address,
      .epilogue = epilogue,
      .panels = {target.kernels, columns},
      .depth_offsets = offsets_of({{channels}, {1}}),
  };

  std::vector<std::vector<Stretch>> stretches;
  Shape counts;
  for (const WindowAxis& axis : convolution.window)
    counts.push_back(std::ssize(stretches.emplace_back(stretches_of(axis))));
  // Every panel passes over a block's pixels, so they should stay in the second-level cache.
  const int64_t most_rows =
      std::clamp<int64_t>(l2_cache_floats() / 2 / channels / kTileRows, 8, 24) * kTileRows;
  Shape index(counts.size());
  do {
    std::vector<Stretch> region;
    region.reserve(index.size());
    for (size_t i = 0; i < index.size(); ++i) region.push_back(stretches[i][index[i]]);
    add_region(action, region, convolution.window, x, y, most_rows);
  } while (next_index(index, counts));

  constexpr int64_t kTasksPerThread = 6;
  const int64_t wanted = target.threads() == 1 ? 1 : kTasksPerThread * target.threads();
  action.parts = std::min(action.panels.count(), ceil_div(wanted, std::ssize(action.blocks)));
  action.tile_size = round_up(most_rows * columns, 16);
  action.tiles = builder.scratch({target.threads(), action.tile_size}).address;
  for (const ByTapsAction::Block& block : action.blocks) {
    builder.count_executed_flops(2 * block.count * std::ssize(block.taps) * channels * columns);
  }
  builder.emit(std::move(action));
  builder.name_kernel("conv_by_taps");
}

}  // namespace pellucid::cpu
