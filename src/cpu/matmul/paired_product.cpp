#include "cpu/matmul/paired_product.h"

#include "cpu/matmul/fast_product.h"
#include "cpu/packed/formats.h"

namespace pellucid::cpu {
namespace {

/// Over that of the plain method, as fitted on a Zen 3. Beside the tiles' own 0.8, each result
/// takes some steps to start and to scale, each row takes two passes, and few rows wait for the
/// weights.
double relative_time(const PairedProduct::Size& size, int64_t runs) {
  const auto depth = static_cast<double>(size.depth_offsets.size());
  const double scaling = 8 + (1000 + 100 * static_cast<double>(runs)) / depth;
  return 0.8 + 4 / depth + scaling / static_cast<double>(size.columns) +
         3 / static_cast<double>(size.rows);
}

}  // namespace

std::optional<PairedProduct> PairedProduct::of(const Weight& panels, const Size& size,
                                               const Target& target) {
  constexpr double kWorthwhile = 0.96;
  if (!panels || target.kernels.paired == nullptr || !target.builder.options().tune) {
    return std::nullopt;
  }
  PairedProduct product;
  product.runs_ = runs_of(size.depth_offsets);
  if (relative_time(size, std::ssize(product.runs_)) > kWorthwhile) return std::nullopt;
  const Weight surveys = packed(panels, PanelSurvey{size.columns}, target);
  // An empty one too, so that later plans need not look at the weights again.
  product.surveys_ = target.builder.embed(surveys);
  if (surveys.size() == 0) return std::nullopt;
  product.kernels_ = target.kernels.paired;
  product.depth_ = std::ssize(size.depth_offsets);
  product.matrix_size_ = panels.size() / panels.shape()[0];
  product.survey_size_ = surveys.shape()[1];
  return product;
}

void PairedProduct::reserve(int64_t rows, const Target& target) {
  constexpr int64_t kLine = 16;
  rows_size_ = kernels_->room_for(rows, depth_);
  room_size_ = round_up(rows_size_ + 1 + rows, kLine);
  scratch_ = target.builder.scratch({target.threads(), room_size_}).address;
}

const float* PairedProduct::survey_at(const Frame& frame, int64_t offset) const {
  return frame.at(surveys_) + offset / matrix_size_ * survey_size_;
}

kernels::ScaledRows PairedProduct::room(const Frame& frame, int thread_id) const {
  float* const data = frame.at(scratch_) + thread_id * room_size_;
  auto* const counts = reinterpret_cast<int32_t*>(data + rows_size_);
  return {.data = data, .paired = counts, .order = counts + 1};
}

void PairedProduct::scale(const Frame& frame, const kernels::Gemm& gemm, int64_t offset,
                          int thread_id) const {
  kernels_->scale_rows(gemm, view_of(runs_), survey_at(frame, offset), room(frame, thread_id));
}

void PairedProduct::multiply(const Frame& frame, const kernels::Gemm& gemm, int64_t offset,
                             int64_t column, int thread_id) const {
  kernels_->multiply(gemm, room(frame, thread_id), survey_at(frame, offset), column);
}

}  // namespace pellucid::cpu
