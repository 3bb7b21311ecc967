#include "cpu/quantized/integer_gemm.h"

#include <algorithm>

namespace pellucid::cpu {
namespace {

/// A multiple of the rows of every int8 tile.
constexpr int64_t kInt8RowUnit = 12;
constexpr int64_t kInt8TasksPerThread = 4;

/// Takes off the last axes of `depth` as far as their bytes lie in a row, and returns how many do.
int64_t take_run(Layout& depth) {
  int64_t run = 1;
  while (depth.rank() > 0 && (depth.shape.back() == 1 || depth.strides.back() == run)) {
    run *= depth.shape.back();
    depth = leading(depth, 1);
  }
  return run;
}

struct IntegerAction {
  const kernels::IntegerGemmKernels& kernels;
  std::vector<GemmBatch::Member> members;
  IntegerInput a;
  int64_t rows;
  /// Empty if the rows are evenly spaced.
  std::vector<int64_t> row_offsets;
  int64_t a_stride = 0;
  std::vector<int64_t> step_offsets;
  int64_t run;
  PackedIntegers b;
  PlannedIntegerOutput c;
  ColumnParts parts;
  int64_t block_rows = 0;
  Address scratch;

  int64_t scratch_bytes() const {
    return block_rows * kernels.row_scratch_bytes(std::ssize(step_offsets));
  }
  int64_t blocks_down() const { return ceil_div(rows, block_rows); }

  void run_block(const Frame& frame, const GemmBatch::Member& member, int64_t row, int64_t part,
                 int thread_id) const {
    const int64_t height = std::min(block_rows, rows - row);
    const kernels::PackedColumns columns = parts.of(b.matrix(frame, member.b), part);
    const int64_t corner = member.c + row * c.stride() + columns.first;
    kernels.multiply({
        .a = frame.at<uint8_t>(a.bytes.address) + member.a + row * a_stride,
        .a_stride = a_stride,
        .row_offsets = row_offsets.empty() ? nullptr : row_offsets.data() + row,
        .step_offsets = step_offsets.data(),
        .rows = height,
        .steps = std::ssize(step_offsets),
        .run = run,
        .a_zero_point = a.zero(frame),
        .scratch = frame.at<std::byte>(scratch) + thread_id * scratch_bytes(),
        .b = columns,
        .c = c.at(frame, corner, member.channel + columns.first),
    });
    c.look_up(frame, corner, height, columns.count);
  }

  void operator()(const Frame& frame) const {
    // The members come last, since groups of channels share their rows' cache lines.
    const int64_t count = std::ssize(members);
    frame.threads.for_each(blocks_down() * parts.count * count, [&](int64_t task, int thread_id) {
      const int64_t block = task / count;
      run_block(frame, members[task % count], block / parts.count * block_rows, block % parts.count,
                thread_id);
    });
  }

  void choose_blocks(int threads) {
    // Every panel passes over a block's rows, and every block reads all the weights.
    const auto cache = static_cast<int64_t>(system::l2_cache_bytes());
    const int64_t depth = std::ssize(step_offsets) * kernels::kStepDepth;
    const bool weights_stay = depth * parts.columns <= cache / 16;
    int64_t most_rows = std::clamp(weights_stay ? 0 : cache / 2 / depth, 8 * kInt8RowUnit,
                                   kernels::kMostIntegerRows - kInt8RowUnit);
    // A GEMM with few rows waits for its weights, which takes as long as 4 more would.
    const int64_t effort = (rows + 4) * parts.columns * depth;
    // One row reads memory fastest in long streams.
    const int64_t most_tasks = threads == 1 || rows == 1 ? threads : kInt8TasksPerThread * threads;
    const int64_t wanted =
        std::clamp<int64_t>(effort / kInt8TaskWork, 1, ceil_div(most_tasks, std::ssize(members)));
    if (rows > parts.columns) most_rows = std::min(most_rows, ceil_div(rows, wanted));
    block_rows = round_up(ceil_div(rows, ceil_div(rows, most_rows)), kInt8RowUnit);
    parts.count = std::min(ceil_div(wanted, blocks_down()), parts.panels());
  }
};

}  // namespace

void emit_integer_gemms(IntegerGemmBatch gemms, const IntegerSource& b,
                        const PlannedIntegerOutput& c, const Target& target) {
  const kernels::IntegerGemmKernels& kernels = integer_gemm_kernels(target.kernels);
  Layout steps = gemms.depth;
  const int64_t run = take_run(steps);
  steps.shape.push_back(ceil_div(run, kernels::kStepDepth));
  steps.strides.push_back(kernels::kStepDepth);

  const int64_t columns = gemms.b.columns;
  IntegerAction action{.kernels = kernels,
                       .members = std::move(gemms.members),
                       .a = std::move(gemms.a),
                       .rows = gemms.rows.size(),
                       .step_offsets = offsets_of(steps),
                       .run = run,
                       .b = plan_integer_packing(b, std::move(gemms.b), run, target),
                       .c = c,
                       .parts = {columns, kernels.panel_columns}};
  if (const std::optional<Layout> evenly_spaced = gemms.rows.reshaped({action.rows})) {
    action.a_stride = evenly_spaced->strides[0];
  } else {
    action.row_offsets = offsets_of(gemms.rows);
  }
  action.choose_blocks(target.threads());
  if (action.scratch_bytes() > 0) {
    action.scratch =
        target.builder.scratch({target.threads(), action.scratch_bytes()}, ElementType::kUint8)
            .address;
  }
  target.builder.emit(std::move(action));
}

}  // namespace pellucid::cpu
