#include "cpu/quantized/integer_gemm.h"

#include <algorithm>
#include <cstring>

namespace pellucid::cpu {
namespace {

/// A multiple of the rows of every int8 tile.
constexpr int64_t kInt8RowUnit = 12;
/// The multiply-adds that are worth a task: twice those of float32, as they take half the time.
constexpr int64_t kInt8TaskWork = 400'000;
/// Fewer than for float32, as tasks side by side each sum, and may copy, the same rows of A.
constexpr int64_t kInt8TasksPerThread = 4;

/// Copies rows of A, as the kernel wants them.
struct Gatherer {
  std::vector<int64_t> row_offsets;
  /// A row is made of runs of this many bytes.
  std::vector<int64_t> run_offsets;
  int64_t run = 1;
  uint8_t flip = 0;

  void gather(const uint8_t* from, int64_t row, uint8_t* to, int64_t padded_depth) const {
    uint8_t* const end = to + padded_depth;
    for (const int64_t offset : run_offsets) {
      copy_run(from + row_offsets[row] + offset, to);
      to += run;
    }
    std::fill(to, end, 0);
  }

  void copy_run(const uint8_t* from, uint8_t* to) const {
    const uint64_t flips = flip * (UINT64_MAX / UINT8_MAX);
    int64_t done = 0;
    for (uint64_t word = 0; done + 8 <= run; done += 8) {
      std::memcpy(&word, from + done, sizeof(word));
      word ^= flips;
      std::memcpy(to + done, &word, sizeof(word));
    }
    for (; done < run; ++done) to[done] = from[done] ^ flip;
  }
};

Gatherer gatherer_for(const IntegerGemmBatch& gemms) {
  Layout runs = gemms.depth;
  int64_t run = 1;
  while (runs.rank() > 0 && (runs.shape.back() == 1 || runs.strides.back() == run)) {
    run *= runs.shape.back();
    runs = leading(runs, 1);
  }
  return {offsets_of(gemms.rows), offsets_of(runs), run,
          gemms.a_is_signed ? kernels::kSignBit : uint8_t{0}};
}

struct IntegerAction {
  const kernels::QuantizedKernels& kernels;
  IntegerGemmBatch gemms;
  int64_t rows;
  int64_t padded_depth;
  int64_t panel_columns;
  int64_t a_stride = 0;
  std::optional<Gatherer> gatherer;
  Address gathered;
  /// For each thread, a block's results before they become bytes.
  Address steps;
  int64_t block_rows = 0;
  int64_t blocks_across = 1;

  int64_t panels() const { return ceil_div(gemms.columns, panel_columns); }
  int64_t blocks_down() const { return ceil_div(rows, block_rows); }
  int64_t first_column(int64_t block) const {
    return std::min(gemms.columns, panels() * block / blocks_across * panel_columns);
  }

  void run_block(const Frame& frame, const GemmBatch::Member& member, int64_t row, int64_t across,
                 int thread_id) const {
    const int64_t height = std::min(block_rows, rows - row);
    const uint8_t* a = frame.at<uint8_t>(gemms.a) + member.a;
    if (gatherer) {
      uint8_t* copy = frame.at<uint8_t>(gathered) + thread_id * block_rows * padded_depth;
      for (int64_t i = 0; i < height; ++i) {
        gatherer->gather(a, row + i, copy + i * padded_depth, padded_depth);
      }
      a = copy;
    } else {
      a += row * a_stride;
    }
    const int64_t column = first_column(across);
    const int64_t channel = member.channel + column;
    const int64_t c_offset = member.c + row * gemms.c_stride + column;
    const int32_t* offsets = frame.at<int32_t>(gemms.offsets);
    const int64_t width = first_column(across + 1) - column;
    const kernels::Block c =
        gemms.gives_int8
            ? kernels::Block{frame.at(steps) + thread_id * block_rows * gemms.columns, width,
                             height, width}
            : kernels::Block{frame.at(gemms.c) + c_offset, gemms.c_stride, height, width};
    kernels.multiply({
        .a = a,
        .a_stride = a_stride,
        .a_zero_point = *frame.at<uint8_t>(gemms.a_zero_point) ^ (gatherer ? gatherer->flip : 0),
        .depth = padded_depth,
        .b = gemms.b.matrix(frame, member.b),
        .first_column = column,
        .c = c,
        .offsets = offsets == nullptr ? nullptr : offsets + channel,
        .factor = value_or_one(frame, gemms.factor),
        .scales = {floats_at(frame, gemms.scales, gemms.scales_repeat ? 0 : channel), 0,
                   gemms.scales_repeat},
        .divisor = value_or_one(frame, gemms.result.scales),
        .epilogue = gemms.epilogue.at(frame, c_offset, channel),
    });
    if (gemms.gives_int8) gemms.store_int8(frame, kernels, c, c_offset, gemms.c_stride);
  }

  void operator()(const Frame& frame) const {
    // The members come last, since groups of channels share their rows' cache lines.
    const int64_t members = std::ssize(gemms.members);
    frame.threads.for_each(
        blocks_down() * blocks_across * members, [&](int64_t task, int thread_id) {
          const int64_t block = task / members;
          run_block(frame, gemms.members[task % members], block / blocks_across * block_rows,
                    block % blocks_across, thread_id);
        });
  }

  void choose_blocks(int threads) {
    // Every panel passes over a block's rows, and every block reads all the weights.
    const auto cache = static_cast<int64_t>(system::l2_cache_bytes());
    const bool weights_stay = padded_depth * gemms.columns <= cache / 16;
    int64_t most_rows = std::clamp(weights_stay ? 0 : cache / 2 / padded_depth, 6 * kInt8RowUnit,
                                   kernels::kMostIntegerRows - kInt8RowUnit);
    // A GEMM with few rows waits for its weights, which takes as long as 4 more would.
    const int64_t effort = (rows + 4) * gemms.columns * padded_depth;
    // One row reads memory fastest in long streams.
    const int64_t most_tasks = threads == 1 || rows == 1 ? threads : kInt8TasksPerThread * threads;
    const int64_t wanted = std::clamp<int64_t>(effort / kInt8TaskWork, 1,
                                               ceil_div(most_tasks, std::ssize(gemms.members)));
    if (rows > gemms.columns) most_rows = std::min(most_rows, ceil_div(rows, wanted));
    block_rows = round_up(ceil_div(rows, ceil_div(rows, most_rows)), kInt8RowUnit);
    blocks_across = std::min(ceil_div(wanted, blocks_down()), panels());
  }
};

}  // namespace

kernels::Scaling unit_scaling(const uint8_t* zero_point, bool is_signed) {
  static constexpr float kOne = 1;
  return {.scales = &kOne, .zero_points = zero_point, .is_signed = is_signed};
}

void IntegerGemmBatch::store_int8(const Frame& frame, const kernels::QuantizedKernels& kernels,
                                  const kernels::Block& steps, int64_t offset,
                                  int64_t stride) const {
  const kernels::Scaling scaling =
      unit_scaling(frame.at<uint8_t>(result.zero_points), result.is_signed);
  const int64_t together = stride == steps.columns ? steps.rows : 1;
  for (int64_t row = 0; row < steps.rows; row += together) {
    kernels.quantize(steps.data + row * steps.stride, together * steps.columns, scaling,
                     frame.at<uint8_t>(c) + offset + row * stride);
  }
}

void emit_integer_gemms(IntegerGemmBatch gemms, const Target& target) {
  const int64_t rows = gemms.rows.size();
  const int64_t depth = gemms.depth.size();
  const int64_t padded_depth = round_up(depth, kernels::kStepDepth);
  const std::optional<Layout> evenly_spaced = gemms.rows.reshaped({rows});
  const bool in_place =
      evenly_spaced && gemms.depth.is_row_major() && depth == padded_depth && !gemms.a_is_signed;

  IntegerAction action{.kernels = *target.kernels.quantized,
                       .gemms = std::move(gemms),
                       .rows = rows,
                       .padded_depth = padded_depth,
                       .panel_columns = kernels::kIntegerPanelVectors * target.kernels.lanes,
                       .a_stride = in_place ? evenly_spaced->strides[0] : padded_depth};
  action.choose_blocks(target.threads());
  if (!in_place) {
    action.gatherer = gatherer_for(action.gemms);
    const Shape shape{target.threads(), action.block_rows, padded_depth};
    action.gathered = target.builder.scratch(shape, ElementType::kUint8).address;
  }
  if (action.gemms.gives_int8) {
    const Shape shape{target.threads(), action.block_rows, action.gemms.columns};
    action.steps = target.builder.scratch(shape).address;
  }
  target.builder.emit(std::move(action));
}

}  // namespace pellucid::cpu
