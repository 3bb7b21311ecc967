#include "cpu/matmul/fast_product.h"

#include <algorithm>
#include <utility>

#include "cpu/packed/formats.h"

namespace pellucid::cpu {
namespace {

using kernels::DepthSlice;

constexpr int64_t kLineFloats = 16;

/// Each run in the fewest slices of about one length.
std::vector<DepthSlice> cut(std::span<const DepthSlice> runs, int64_t longest) {
  std::vector<DepthSlice> slices;
  for (const auto [offset, length] : runs) {
    const int64_t step =
        round_up(ceil_div(length, ceil_div(length, longest)), kernels::kSliceAlignment);
    for (int64_t done = 0; done < length; done += step) {
      slices.push_back({offset + done, std::min(step, length - done)});
    }
  }
  return slices;
}

// Cycles for a row, on a processor that starts two multiply-adds of vectors in each.

double float_cycles(int64_t depth, int64_t vectors) {
  return static_cast<double>(depth * vectors) / 2;
}

double gathering_cycles(std::span<const DepthSlice> runs, int64_t lanes) {
  int64_t vectors = 0;
  for (const DepthSlice& run : runs) vectors += ceil_div(run.length, lanes);
  return 1.5 * static_cast<double>(vectors);
}

double rounded_cycles(std::span<const DepthSlice> slices, int64_t vectors,
                      const kernels::Kernels& kernels) {
  constexpr double kToRoundVector = 3.5;
  constexpr double kToScaleVector = 1;
  constexpr double kToFindScale = 14;
  double cycles = 0;
  for (const DepthSlice& slice : slices) {
    cycles += kernels.fast->relative_cost * float_cycles(round_up(slice.length, 2), vectors) +
              kToRoundVector * static_cast<double>(ceil_div(slice.length, kernels.lanes)) +
              kToScaleVector * static_cast<double>(vectors) + kToFindScale;
  }
  return cycles;
}

}  // namespace

std::vector<DepthSlice> runs_of(std::span<const int64_t> offsets) {
  std::vector<DepthSlice> runs;
  for (const int64_t offset : offsets) {
    if (runs.empty() || runs.back().offset + runs.back().length != offset)
      runs.push_back({offset, 0});
    ++runs.back().length;
  }
  return runs;
}

Slicing::Slicing(std::span<const int64_t> depth_offsets, int64_t columns,
                 const kernels::Kernels& kernels, int64_t longest)
    : depth(std::ssize(depth_offsets)) {
  const int64_t vectors = ceil_div(columns, kernels.lanes);
  std::vector<DepthSlice> runs = runs_of(depth_offsets);
  slices = cut(runs, longest);
  double cycles = rounded_cycles(slices, vectors, kernels);

  const DepthSlice whole{0, depth};
  std::vector<DepthSlice> joined = cut({&whole, 1}, longest);
  const double if_gathered =
      gathering_cycles(runs, kernels.lanes) + rounded_cycles(joined, vectors, kernels);
  if (if_gathered < cycles) {
    gathered = std::move(runs);
    slices = std::move(joined);
    cycles = if_gathered;
  }
  relative_time = cycles / float_cycles(depth, vectors);
}

void set_fast_arithmetic(const Target& target) {
  target.builder.set_arithmetic(target.kernels.fast->uses_float16 ? Arithmetic::kFloat16
                                                                  : Arithmetic::kInt16);
}

FastProduct::FastProduct(Slicing slicing, int64_t columns, const Target& target)
    : kernels_(&target.kernels),
      slicing_(std::move(slicing)),
      column_words_(column_words(slicing_.slices)),
      float_matrix_size_(slicing_.depth * round_up(columns, target.kernels.lanes)),
      panels_stride_(column_words_ * round_up(columns, target.kernels.lanes)) {
  set_fast_arithmetic(target);
}

std::optional<FastProduct> FastProduct::of_constant(const Weight& weight, FastPanels panels,
                                                    Slicing slicing, const Target& target) {
  if (!slicing.gains()) return std::nullopt;
  for (const DepthSlice& slice : slicing.slices) panels.slice_lengths.push_back(slice.length);
  const Weight form = packed(weight, panels, target);
  // An empty one too, so that later plans need not look at the weights again.
  const Address address = target.builder.embed(form);
  if (form.size() == 0) return std::nullopt;

  FastProduct product(std::move(slicing), panels.columns, target);
  const int64_t skipped = FastPanels::equalizer_words(product.slicing_.depth);
  product.equalizers_ = address;
  product.panels_ = {address.buffer, address.byte_offset + skipped * int64_t{sizeof(float)}};
  product.equalizers_stride_ = product.panels_stride_ += skipped;
  return product;
}

void FastProduct::gate(Address gates, int64_t count, const Target& target) {
  const int64_t depth = slicing_.depth;
  const Address gated = target.builder.scratch({count, depth}).address;
  target.builder.emit([=, binary = kernels_->binary, own = equalizers_](const Frame& frame) {
    binary(kernels::Binary::kMul, {frame.at(gates), depth}, {frame.at(own)},
           {frame.at(gated), depth, count, depth});
  });
  equalizers_ = gated;
  equalizers_stride_ = depth;
  panels_stride_ = 0;
}

void FastProduct::reserve(int64_t rows, const Target& target) {
  int64_t lines = 0;
  for (const DepthSlice& slice : slicing_.slices)
    lines += ceil_div(slice.length, kernels::kSliceAlignment);
  rows_ = rows;
  // With an odd number of cache lines, a tile's rows fall into different sets.
  row_stride_ = (lines | 1) * kernels::kSliceAlignment;
  scales_stride_ = round_up(rows, kLineFloats) + kernels::kRoundedTogether;
  if (!slicing_.gathered.empty())
    gathered_stride_ = round_up(slicing_.depth, kLineFloats) + kLineFloats;
  room_size_ = rows * row_stride_ / 2 + scales_stride_ * std::ssize(slicing_.slices) +
               kernels::kRoundedTogether * gathered_stride_;
  scratch_ = target.builder.scratch({target.threads(), room_size_}).address;
}

kernels::RoundedRows FastProduct::room(const Frame& frame, int thread_id) const {
  float* const start = frame.at(scratch_) + thread_id * room_size_;
  return {reinterpret_cast<uint16_t*>(start), row_stride_, start + rows_ * row_stride_ / 2,
          scales_stride_};
}

void FastProduct::round(const Frame& frame, const kernels::Gemm& gemm, int64_t matrix,
                        int thread_id) const {
  const kernels::FastKernels& fast = *kernels_->fast;
  const float* equalizers = frame.at(equalizers_) + matrix * equalizers_stride_;
  kernels::FloatRows rows{gemm.a, gemm.a_stride, gemm.row_offsets, gemm.c.rows};
  kernels::RoundedRows to = room(frame, thread_id);
  if (slicing_.gathered.empty())
    return fast.round_rows(rows, view_of(slicing_.slices), equalizers, to);

  float* const gathered = to.scales + scales_stride_ * std::ssize(slicing_.slices);
  for (int64_t done = 0; done < gemm.c.rows; done += rows.count) {
    rows.count = std::min(kernels::kRoundedTogether, gemm.c.rows - done);
    fast.gather(rows, view_of(slicing_.gathered), gathered, gathered_stride_);
    fast.round_rows({gathered, gathered_stride_, nullptr, rows.count}, view_of(slicing_.slices),
                    equalizers, to);
    if (rows.offsets != nullptr) {
      rows.offsets += rows.count;
    } else {
      rows.data += rows.count * rows.stride;
    }
    to.data += rows.count * to.stride;
    to.scales += rows.count;
  }
}

void FastProduct::multiply(const Frame& frame, const kernels::Gemm& gemm, int64_t matrix,
                           int64_t column, int thread_id) const {
  const kernels::Epilogue& epilogue = gemm.epilogue;
  const kernels::Function& function = epilogue.function;
  const bool clamps = function.kind == kernels::Unary::kClamp;
  const bool activates = !clamps && function.kind != kernels::Unary::kIdentity;
  // Other activations follow while the results are in the cache.
  const int64_t step =
      activates && gemm.c.rows > 1 ? 4 * kernels::kMostPanelColumns : gemm.c.columns;
  for (int64_t done = 0; done < gemm.c.columns;) {
    const int64_t rest = gemm.c.columns - done;
    const kernels::Block c{gemm.c.data + done, gemm.c.stride, gemm.c.rows,
                           rest < 2 * step ? rest : step};
    kernels_->fast->multiply({
        .a = room(frame, thread_id),
        .slices = view_of(slicing_.slices),
        .b =
            frame.at<uint32_t>(panels_) + matrix * panels_stride_ + (column + done) * column_words_,
        .column_words = column_words_,
        .c = c,
        .bias = epilogue.bias == nullptr ? nullptr : epilogue.bias + done,
        .residual = epilogue.residual == nullptr ? nullptr : epilogue.residual + done,
        .clamps = clamps,
        .least = function.alpha,
        .most = function.beta,
    });
    if (activates) kernels_->unary(function, {c.data, c.stride}, c);
    if (epilogue.slopes != nullptr) {
      kernels_->binary(kernels::Binary::kPRelu, {c.data, c.stride}, {epilogue.slopes + done}, c);
    }
    done += c.columns;
  }
}

}  // namespace pellucid::cpu
