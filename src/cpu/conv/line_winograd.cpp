// Winograd's method along one axis, for sequences and for filters other than 3 x 3. Each position
// of the transformed input is convolved directly with the pieces of the filter and with its other
// axis, so those are the depth of that position's GEMM.

#include <algorithm>

#include "core/system/memory_budget.h"
#include "cpu/conv/direct_tiles.h"
#include "cpu/conv/line_tiles.h"
#include "cpu/conv/winograd_costs.h"
#include "cpu/movement/pixels.h"
#include "cpu/packed/formats.h"

namespace pellucid::cpu {
namespace {

int64_t matrix_for(const kernels::WinogradLine& line, int64_t position) {
  return std::min<int64_t>(position, line.filter_side - 1);
}

/// The matrices of input by output channels that the first `positions` are multiplied with.
int64_t products_of(const LineTiles& tiles, const kernels::WinogradLine& line, int64_t positions) {
  int64_t pieces = 0;
  for (int64_t i = 0; i < positions; ++i) pieces += tiles.pieces.in_matrix(matrix_for(line, i));
  return pieces * tiles.across.kernel;
}

bool suits_axis(const kernels::WinogradLine& line, const WindowAxis& axis) {
  const bool has_pieces = line.taps == kernels::kLineTile && axis.kernel > line.taps &&
                          axis.kernel <= kernels::kMostLinePieces * kernels::kLineTile;
  return (axis.kernel == line.taps || has_pieces) && axis.stride == line.stride &&
         (axis.stride == 1 || axis.dilation == 1);
}

double line_cycles(const Convolution& convolution, const kernels::WinogradLine& line,
                   bool along_rows, const Target& target) {
  constexpr double kCyclesPerVector = 2.5;
  // For the guard, and for finding a span's pixels.
  constexpr double kCyclesPerPixel = 6;
  const LineTiles tiles(convolution, line, along_rows);
  const int64_t images = images_to_choose_by(convolution);
  const auto transforming = [&](int64_t count, int64_t channels) {
    const auto vectors = static_cast<double>(ceil_div(channels, target.kernels.lanes));
    return static_cast<double>(count) *
           static_cast<double>(images * convolution.groups * line.side) *
           (kCyclesPerPixel + kCyclesPerVector * vectors);
  };
  return gemm_cycles(convolution, products_of(tiles, line, line.filter_side),
                     products_of(tiles, line, line.side) * images * tiles.tiles_in_image(), {},
                     target) +
         transforming(tiles.spans_in_image(), convolution.group_inputs()) +
         transforming(tiles.tiles_in_image(), convolution.group_outputs());
}

/// Calls `visit(line, first, count, at)` for each line's part of [begin, end), which is counted
/// through lines of `length`. The part begins at `at`, which is `first` within its line.
template <typename Visit>
void for_each_line(int64_t begin, int64_t end, int64_t length, const Visit& visit) {
  for (int64_t at = begin; at < end;) {
    const int64_t count = std::min(end - at, length - at % length);
    visit(at / length, at % length, count, at);
    at += count;
  }
}

/// One group's part of a batch of images.
struct LineImages {
  LineImages(Address start, int64_t group_channels, int64_t all_channels, int64_t length,
             int64_t lines, bool along_rows)
      : address(start),
        channels(group_channels),
        image_stride(lines * length * all_channels),
        line_stride(along_rows ? length * all_channels : all_channels),
        pixel_stride(along_rows ? all_channels : lines * all_channels) {}

  int64_t offset_of(int64_t image, int64_t line, int64_t group) const {
    return image * image_stride + line * line_stride + group * channels;
  }

  Address address;
  int64_t channels;
  int64_t image_stride;
  int64_t line_stride;
  int64_t pixel_stride;
};

struct LineAction {
  const kernels::Kernels& kernels;
  const kernels::WinogradLine& transforms;
  LineTiles geometry;
  bool along_rows;
  int64_t groups;
  LineImages input;
  LineImages output;
  Address zeros;
  Address filters;
  PlannedEpilogue epilogue;
  Tensor channel_weights;
  DirectTiles direct;
  /// The first tile of each block, and then the number of tiles.
  std::vector<int64_t> starts;
  /// For each tile, among the transforms of its block.
  std::vector<int64_t> row_offsets;
  std::vector<int64_t> depth_offsets;
  /// Whether all threads work on each block together, and into how many parts they cut a GEMM.
  bool together;
  int64_t parts;
  Transforms before;
  Transforms after;
  /// The most in one block.
  int64_t most_spans;
  int64_t most_tiles;
  /// For each thread that has blocks of its own.
  Address scratch;
  Address sizes;
  Address is_direct;

  /// One group's block of tiles, and the room for it.
  struct Work {
    const Frame& frame;
    int64_t group;
    int64_t first_tile;
    int64_t tiles;
    int64_t first_span;
    float* transformed;
    float* multiplied;
    kernels::SpanSizes* sizes;
    bool* is_direct;
  };

  void transform(const Work& work, int64_t begin, int64_t end) const {
    const WindowAxis& along = geometry.along;
    const auto visit = [&](int64_t line, int64_t first, int64_t count, int64_t span) {
      const int64_t y = line % geometry.padded_lines - geometry.across.pad_begin;
      const bool inside = y >= 0 && y < geometry.across.input;
      const int64_t at = input.offset_of(line / geometry.padded_lines, inside ? y : 0, work.group);
      const int64_t index = span - work.first_span;
      transforms.input({work.frame.at(input.address) + at, along.pad_begin, work.frame.at(zeros),
                        channel_weights.values<float>().data() + work.group * input.channels},
                       {first, count, inside ? along.input : 0, input.pixel_stride, input.channels,
                        along.dilation, work.transformed + index * before.tile_stride,
                        before.position_stride, before.tile_stride},
                       work.sizes + index);
    };
    for_each_line(work.first_span + begin, work.first_span + end, geometry.spans_in_line, visit);
  }

  void multiply(const Work& work, int64_t position, int64_t part) const {
    const Panels panels(kernels, output.channels);
    const int64_t column = panels.start(panels.count() * part / parts);
    const int64_t columns = panels.start(panels.count() * (part + 1) / parts) - column;
    const int64_t matrix = matrix_for(transforms, position);
    const int64_t depth =
        geometry.pieces.in_matrix(matrix) * geometry.across.kernel * input.channels;
    const int64_t matrix_size = std::ssize(depth_offsets) * panels.padded_columns();
    kernels.multiply({
        .a = work.transformed + position * before.position_stride,
        .row_offsets = &row_offsets[work.first_tile],
        .depth_offsets = depth_offsets.data(),
        .depth = depth,
        .b = work.frame.at(filters) + (work.group * transforms.filter_side + matrix) * matrix_size +
             column * depth,
        .c = {work.multiplied + position * after.position_stride + column, after.tile_stride,
              work.tiles, columns},
    });
  }

  /// Calls `visit(line, tiles, index)` for each line's part of some of the block's tiles.
  template <typename Visit>
  void for_each_run(const Work& work, int64_t begin, int64_t end, const Visit& visit) const {
    for_each_line(work.first_tile + begin, work.first_tile + end, geometry.tiles_in_line,
                  [&](int64_t line, int64_t first, int64_t count, int64_t tile) {
                    const int64_t index = tile - work.first_tile;
                    visit(line,
                          kernels::LineRun{first, count, geometry.along.output, output.pixel_stride,
                                           output.channels, geometry.along.dilation,
                                           work.multiplied + index * after.tile_stride,
                                           after.position_stride, after.tile_stride},
                          index);
                  });
  }

  /// Writes the sums of each tile that is marked as direct in the place of its products.
  void convolve_marked(const Work& work, int64_t begin, int64_t end, int thread_id) const {
    if (std::none_of(work.is_direct + begin, work.is_direct + end, std::identity())) return;
    DirectTiles::Queue queue(direct, work.frame, work.frame.at(input.address), work.group,
                             thread_id);
    for (int64_t i = begin; i < end; ++i) {
      for (int64_t k = 0; work.is_direct[i] && k < kernels::kLineTile; ++k) {
        const int64_t line = (work.first_tile + i) / geometry.tiles_in_line;
        const int64_t across = line % geometry.across.output;
        const int64_t along = geometry.output_place(work.first_tile + i, k);
        queue.add({.image = line / geometry.across.output,
                   .y = along_rows ? across : along,
                   .x = along_rows ? along : across,
                   .sums = work.multiplied + k * after.position_stride + i * after.tile_stride});
      }
    }
    queue.flush();
  }

  void finish(const Work& work, int64_t begin, int64_t end, int thread_id) const {
    for_each_run(work, begin, end, [&](int64_t, const kernels::LineRun& tiles, int64_t index) {
      transforms.screen(
          {work.sizes + geometry.first_span(work.first_tile + index) - work.first_span,
           input.channels, geometry.along.kernel, geometry.pieces.count, geometry.across.kernel,
           geometry.line_stride()},
          tiles, work.is_direct + index);
    });
    convolve_marked(work, begin, end, thread_id);
    for_each_run(work, begin, end, [&](int64_t line, const kernels::LineRun& tiles, int64_t index) {
      const int64_t lines = geometry.across.output;
      const int64_t at = output.offset_of(line / lines, line % lines, work.group);
      transforms.output(tiles, work.is_direct + index,
                        epilogue.at(work.frame, at, work.group * output.channels),
                        work.frame.at(output.address) + at);
    });
  }

  void run_block(const Frame& frame, int64_t block, int64_t group, int thread_id,
                 const Threads& threads) const {
    float* const transformed = frame.at(scratch) + thread_id * (before.size + after.size);
    const Work work{.frame = frame,
                    .group = group,
                    .first_tile = starts[block],
                    .tiles = starts[block + 1] - starts[block],
                    .first_span = geometry.first_span(starts[block]),
                    .transformed = transformed,
                    .multiplied = transformed + before.size,
                    .sizes = frame.at<kernels::SpanSizes>(sizes) + thread_id * most_spans,
                    .is_direct = frame.at<bool>(is_direct) + thread_id * most_tiles};
    threads.for_ranges(geometry.spans_for(starts[block], starts[block + 1]), 1,
                       [&](int64_t begin, int64_t end, int) { transform(work, begin, end); });
    threads.for_each(transforms.side * parts,
                     [&](int64_t task, int) { multiply(work, task / parts, task % parts); });
    threads.for_ranges(work.tiles, 1, [&](int64_t begin, int64_t end, int inner_thread_id) {
      finish(work, begin, end, together ? inner_thread_id : thread_id);
    });
  }

  void operator()(const Frame& frame) const {
    const Threads alone;
    (together ? alone : frame.threads)
        .for_each((std::ssize(starts) - 1) * groups, [&](int64_t task, int thread_id) {
          run_block(frame, task / groups, task % groups, thread_id,
                    together ? frame.threads : alone);
        });
  }
};

/// A block's transforms should stay in the second-level cache. But each block reads all the
/// filters, and transforms again the spans that it shares with the next.
BlockSharing sharing_of(const Convolution& convolution, const LineTiles& geometry,
                        const kernels::WinogradLine& line, int threads) {
  constexpr int64_t kLeastTiles = 12 * kTileRows;
  const int64_t per_tile = line.side * (convolution.group_inputs() + convolution.group_outputs());
  const int64_t tiles = convolution.input[0] * geometry.tiles_in_image();
  const int64_t blocks = ceil_div(
      tiles, std::max({kLeastTiles, l2_cache_floats() / 4 / per_tile, 4 * geometry.reach()}));
  return {blocks, convolution.groups, threads};
}

std::vector<int64_t> block_starts(int64_t tiles, int64_t blocks) {
  std::vector<int64_t> starts;
  for (int64_t block = 0; block <= blocks; ++block) {
    starts.push_back(block_start(tiles, blocks, block));
  }
  return starts;
}

}  // namespace

std::optional<LineChoice> choose_line(const Convolution& convolution, const Target& target) {
  // The guard sends some tiles to the direct method, and the filters take more memory.
  constexpr double kWorthwhile = 0.9;
  if (!target.builder.options().tune || convolution.window.size() > 2 ||
      !has_channels_to_guard(convolution) || !convolution.constant_filters(target)) {
    return std::nullopt;
  }
  const kernels::WinogradLine* best = nullptr;
  bool best_along_rows = true;
  const double direct = direct_cycles(convolution, target);
  double least = kWorthwhile * direct;
  for (size_t i = convolution.window.size(); i-- > 0;) {
    const bool along_rows = i + 1 == convolution.window.size();
    for (const kernels::WinogradLine& line : target.kernels.convolution->lines) {
      if (!suits_axis(line, convolution.window[i])) continue;
      const double cycles = line_cycles(convolution, line, along_rows, target);
      if (cycles < least)
        std::tie(best, best_along_rows, least) = std::tuple(&line, along_rows, cycles);
    }
  }
  if (best == nullptr) return std::nullopt;
  std::optional<Tensor> weights = guard_weights(convolution, target);
  if (!weights) return std::nullopt;
  return LineChoice{*best, best_along_rows, *std::move(weights), least / direct};
}

void plan_line(const Convolution& convolution, const LineChoice& choice, const Target& target) {
  PlanBuilder& builder = target.builder;
  const Operand input = input_by_pixels(convolution.source, builder);
  const auto [output, epilogue] = convolution.plan_output_by_pixels(target);
  const kernels::WinogradLine& line = choice.transforms;
  const LineTiles geometry(convolution, line, choice.along_rows);
  const int64_t groups = convolution.groups;
  const int64_t inputs = convolution.group_inputs();
  const int64_t outputs = convolution.group_outputs();

  const auto [together, blocks] = sharing_of(convolution, geometry, line, target.threads());
  const std::vector<int64_t> starts =
      block_starts(convolution.input[0] * geometry.tiles_in_image(), blocks);
  int64_t most_spans = 0;
  int64_t most_tiles = 0;
  for (int64_t block = 0; block < blocks; ++block) {
    most_spans = std::max(most_spans, geometry.spans_for(starts[block], starts[block + 1]));
    most_tiles = std::max(most_tiles, starts[block + 1] - starts[block]);
  }
  const Transforms before(most_spans, inputs, line.side);
  const Transforms after(most_tiles, outputs, line.side);
  count_table(starts.back(), sizeof(int64_t));
  std::vector<int64_t> row_offsets;
  for (int64_t block = 0; block < blocks; ++block) {
    const int64_t first = geometry.first_span(starts[block]);
    for (int64_t tile = starts[block]; tile < starts[block + 1]; ++tile) {
      row_offsets.push_back((geometry.first_span(tile) - first) * before.tile_stride);
    }
  }
  const int64_t rooms = together ? 1 : target.threads();
  const int64_t parts =
      together ? std::min<int64_t>(target.threads(), Panels(target.kernels, outputs).count()) : 1;
  builder.emit(LineAction{
      .kernels = target.kernels,
      .transforms = line,
      .geometry = geometry,
      .along_rows = choice.along_rows,
      .groups = groups,
      .input = {input.address, inputs, pixel_stride(input), geometry.along.input,
                geometry.across.input, choice.along_rows},
      .output = {output.address, outputs, pixel_stride(output), geometry.along.output,
                 geometry.across.output, choice.along_rows},
      .zeros = builder.embed(Tensor::of({inputs}, std::vector<float>(inputs))),
      .filters = embed_packed(convolution.constant_filters(target),
                              WinogradLineFilters{&line, choice.along_rows, groups}, target),
      .epilogue = epilogue,
      .channel_weights = choice.channel_weights,
      .direct = {convolution, pixel_stride(input), target},
      .starts = starts,
      .row_offsets = std::move(row_offsets),
      .depth_offsets = offsets_of({{geometry.pieces.count, geometry.across.kernel, inputs},
                                   {geometry.along.dilation * before.tile_stride,
                                    geometry.line_stride() * before.tile_stride, 1}}),
      .together = together,
      .parts = parts,
      .before = before,
      .after = after,
      .most_spans = most_spans,
      .most_tiles = most_tiles,
      .scratch = builder.scratch({rooms, before.size + after.size}).address,
      .sizes = builder.scratch({rooms, most_spans, sizeof(kernels::SpanSizes)}, ElementType::kUint8)
                   .address,
      .is_direct = builder.scratch({rooms, most_tiles}, ElementType::kBool).address,
  });
  // The GEMMs, and the transforms, which take about this for each value.
  constexpr int64_t kTransformFlops = 4;
  builder.count_executed_flops(groups * starts.back() *
                               (2 * products_of(geometry, line, line.side) * inputs * outputs +
                                kTransformFlops * line.side * (inputs + outputs)));
  builder.name_kernel("conv_winograd_line");
}

}  // namespace pellucid::cpu
