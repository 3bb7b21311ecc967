// All similarities come from one product. The radial kernel's exponent is
// gamma (2 x.v - |x|^2 - |v|^2), with x and v taken from the vectors' mean, so that features far
// from the origin do not cancel.

#include "cpu/classical/margin_estimator.h"

#include <array>
#include <cmath>
#include <limits>
#include <numeric>

#include "cpu/classical/rows.h"
#include "cpu/packed/float_panels.h"

namespace pellucid::cpu {
namespace {

enum class MachineForm { kSizes, kSummedVectors, kVectors };

/// For exponents. Subnormal similarities, or squares of them, would be slow.
constexpr kernels::Function kAboveSubnormals{kernels::Unary::kClamp, -36,
                                             std::numeric_limits<float>::infinity()};
/// No smaller similarity is told from zero.
constexpr double kLeastSimilarity = 1e-15;

constexpr double square(double x) { return x * x; }

double squared_length(const float* x, int64_t length) {
  return std::transform_reduce(x, x + length, 0.0, std::plus(), square);
}

}  // namespace

bool MarginEstimator::can_estimate(const SupportVectors& vectors) {
  constexpr double kMostDegree = 16;
  const double degree = vectors.degree;
  return vectors.kind != Kind::kPolynomial ||
         (degree >= 1 && degree <= kMostDegree && degree == std::trunc(degree));
}

MarginEstimator::MarginEstimator(SupportVectorMachine machine, const Weight& weight,
                                 int64_t features, int64_t most_rows, const Target& target)
    : kernels_(&target.kernels),
      machine_(std::move(machine)),
      features_(features),
      vectors_(weight.size() / features),
      most_rows_(most_rows) {
  PlanBuilder& builder = target.builder;
  const auto embed = [&](MachineForm form, Tensor (MarginEstimator::*make)() const) {
    const auto pack = [&](const Tensor&) { return (this->*make)(); };
    return builder.embed(builder.packed(weight, {FormatKey::of(form), pack}));
  };
  sizes_ = embed(MachineForm::kSizes, &MarginEstimator::measure_sizes);
  if (kind() == Kind::kLinear) {
    packed_ = embed(MachineForm::kSummedVectors, &MarginEstimator::sum_vectors);
    return;
  }
  places_.center = depth() * Panels(target.kernels, vectors_).padded_columns();
  places_.fixed = places_.center + features;
  places_.growing = places_.fixed + vectors_;
  places_.end = places_.growing + vectors_;
  packed_ = embed(MachineForm::kVectors, &MarginEstimator::pack_vectors);
  depth_offsets_.resize(depth());
  std::iota(depth_offsets_.begin(), depth_offsets_.end(), 0);
  const int64_t copies = kind() == Kind::kRadial ? 1 : 2;
  scratch_ = builder.scratch({target.threads(), most_rows * (copies * vectors_ + depth())});
}

Tensor MarginEstimator::measure_sizes() const {
  const int64_t tried = std::min<int64_t>(vectors_, 16);
  double margins = 0;
  for (int64_t i = 0; i < tried; ++i) {
    const auto vector =
        machine_.vectors().values.subspan(i * vectors_ / tried * features_, features_);
    for (const double margin :
         machine_.margins_of(std::vector<double>(vector.begin(), vector.end()))) {
      margins += std::abs(margin);
    }
  }
  double weights = 0;
  for (const auto& margin : machine_.margins()) {
    for (const auto& share : margin.shares) {
      for (const float weight : std::span(share.weights, share.count)) weights += std::abs(weight);
    }
  }
  return Tensor::of<double>({2}, {margins / (tried * std::ssize(machine_.margins())), weights});
}

/// With the linear kernel a margin has one coefficient for each feature.
Tensor MarginEstimator::sum_vectors() const {
  Tensor sums(ElementType::kFloat64, {std::ssize(machine_.margins()), features_});
  std::ranges::fill(sums.values<double>(), 0);
  double* sum = sums.values<double>().data();
  for (const auto& margin : machine_.margins()) {
    for (const auto [first, count, weights] : margin.shares) {
      for (int64_t i = 0; i < count; ++i) {
        const float* vector = &machine_.vectors().values[(first + i) * features_];
        for (int64_t k = 0; k < features_; ++k) sum[k] += double{weights[i]} * vector[k];
      }
    }
    sum += features_;
  }
  return sums;
}

Tensor MarginEstimator::pack_vectors() const {
  const SupportVectors& vectors = machine_.vectors();
  const bool is_radial = kind() == Kind::kRadial;
  Tensor form(ElementType::kFloat32, {places_.end});
  float* data = form.values<float>().data();
  std::fill(data + places_.center, data + places_.end, 0.0F);
  float* center = data + places_.center;
  for (int64_t v = 0; v < vectors_ && is_radial; ++v) {
    for (int64_t k = 0; k < features_; ++k)
      center[k] += vectors.values[v * features_ + k] / vectors_;
  }
  std::vector<double> squared_weights(vectors_);
  for (const auto& margin : machine_.margins()) {
    for (const auto [first, count, weights] : margin.shares) {
      for (int64_t i = 0; i < count; ++i) {
        squared_weights[first + i] = std::max(squared_weights[first + i], square(weights[i]));
      }
    }
  }

  // Errors add up as a random walk does. These are in units of roundoff: that of the product
  // relative to its terms, and the square of that of the sum over the vectors.
  const double product_error = 0.5 + std::sqrt(std::min<double>(features_, 512)) / 4;
  const double sum_variance = vectors_ / (16.0 * kernels_->lanes);
  constexpr double kFunctionError = 3;
  Tensor factor(ElementType::kFloat32, {vectors_, depth()});
  for (int64_t v = 0; v < vectors_; ++v) {
    float* row = &factor.values<float>()[v * depth()];
    double length = 0;
    for (int64_t k = 0; k < features_; ++k) {
      const double centered = double{vectors.values[v * features_ + k]} - center[k];
      row[k] = static_cast<float>((is_radial ? 2 : 1) * vectors.gamma * centered);
      length += square(centered);
    }
    row[features_] = is_radial ? -1 : 0;
    row[features_ + 1] = static_cast<float>(is_radial ? -vectors.gamma * length : vectors.offset);

    const bool is_power = kind() == Kind::kPolynomial;
    const double by_terms =
        is_power ? square(vectors.degree * product_error) + sum_variance : square(product_error);
    const double by_result = is_power ? 0 : square(kFunctionError) + sum_variance;
    data[places_.fixed + v] = static_cast<float>(
        squared_weights[v] * (by_terms * square(row[features_ + 1]) + by_result));
    data[places_.growing + v] = static_cast<float>(
        squared_weights[v] * by_terms * (is_radial ? 1 : square(vectors.gamma) * length));
  }
  pack_matrix(*kernels_, {{0}, vectors_, depth(), depth(), 1}, factor.values<float>().data(), data);
  return form;
}

void MarginEstimator::estimate_linear(const Frame& frame, const float* x, int64_t rows,
                                      Estimate* estimates) const {
  // The sums are in double, but in another order than the reference's.
  const double error = 1e-10 * typical_margin(frame);
  for (int64_t row = 0; row < rows; ++row, x += features_) {
    const double* sums = frame.at<double>(packed_);
    for (const auto& margin : machine_.margins()) {
      *estimates++ = {std::transform_reduce(x, x + features_, sums, margin.rho), error};
      sums += features_;
    }
  }
}

void MarginEstimator::extend(const Frame& frame, const float* x, int64_t rows, float* extended,
                             double* squared_sizes) const {
  // Beyond this the exponent is too wrong for the similarities to tell their own error.
  constexpr double kMostExponentTerm = 1e4;
  kernels_->binary(kernels::Binary::kSub, {x, features_}, {frame.at(packed_) + places_.center},
                   {extended, depth(), rows, features_});
  for (int64_t row = 0; row < rows; ++row, extended += depth()) {
    const double length = squared_length(extended, features_);
    const double own = kind() == Kind::kRadial ? machine_.vectors().gamma * length : 0;
    extended[features_] = static_cast<float>(own);
    extended[features_ + 1] = 1;
    squared_sizes[row] = kind() != Kind::kRadial ? length
                         : std::abs(own) < kMostExponentTerm
                             ? square(own)
                             : std::numeric_limits<double>::quiet_NaN();
  }
}

kernels::Block MarginEstimator::compare(kernels::Block products, float* spare) const {
  using kernels::Unary;
  const kernels::Source z{products.data, products.stride};
  if (kind() == Kind::kRadial) {
    kernels_->unary({Unary::kExp}, z, products);
    return products;
  }
  const kernels::Block slopes{spare, products.stride, products.rows, products.columns};
  const auto degree = kind() == Kind::kSigmoid ? 1 : static_cast<int>(machine_.vectors().degree);
  if (degree == 1) {
    std::fill_n(spare, slopes.rows * slopes.stride, 1.0F);
    if (kind() == Kind::kSigmoid) kernels_->unary({Unary::kTanh}, z, products);
    return slopes;
  }
  // The slope is z to the degree less one. The degree as a factor is in the packed form.
  const kernels::Source power{spare, slopes.stride};
  kernels_->unary({degree == 2 ? Unary::kIdentity : Unary::kSquare}, z, slopes);
  for (int reached = 2; reached < degree - 1; ++reached) {
    kernels_->binary(kernels::Binary::kMul, power, z, slopes);
  }
  kernels_->binary(kernels::Binary::kMul, power, z, products);
  return slopes;
}

void MarginEstimator::estimate(const Frame& frame, const float* x, int64_t rows, int thread_id,
                               Estimate* estimates) const {
  if (kind() == Kind::kLinear) return estimate_linear(frame, x, rows, estimates);
  const float* form = frame.at(packed_);
  float* similarities = frame.at(scratch_.address) + thread_id * scratch_.shape[1];
  float* extended = similarities + scratch_.shape[1] - most_rows_ * depth();
  std::array<double, kMostBlockRows> squared_sizes;
  extend(frame, x, rows, extended, squared_sizes.data());
  const kernels::Block products{similarities, vectors_, rows, vectors_};
  kernels_->multiply(
      {.a = extended,
       .a_stride = depth(),
       .depth_offsets = depth_offsets_.data(),
       .depth = depth(),
       .b = form,
       .c = products,
       .epilogue = {.function = kind() == Kind::kRadial ? kAboveSubnormals : kernels::Function{}}});
  const kernels::Block slopes = compare(products, similarities + most_rows_ * vectors_);

  // Until the end an estimate's error is its square, in units of roundoff.
  const int64_t margins = std::ssize(machine_.margins());
  std::array<float, kMostBlockRows> sums;
  for (int64_t m = 0; m < margins; ++m) {
    const auto& [shares, rho] = machine_.margins()[m];
    for (int64_t row = 0; row < rows; ++row) estimates[row * margins + m] = {};
    for (const auto [first, count, weights] : shares) {
      kernels_->dot_rows({similarities + first, vectors_}, rows, count, weights, nullptr,
                         sums.data());
      // A class's weights have one sign, so its partial sums grow.
      const double variance = 0.3 + count / square(4.0 * kernels_->lanes);
      for (int64_t row = 0; row < rows; ++row) {
        estimates[row * margins + m].margin += sums[row];
        estimates[row * margins + m].error += variance * square(sums[row]);
      }
    }
    for (int64_t row = 0; row < rows; ++row) {
      Estimate& estimate = estimates[row * margins + m];
      // The rounding of a sample's own term in the exponent scales all its similarities alike.
      if (kind() == Kind::kRadial) estimate.error += squared_sizes[row] * square(estimate.margin);
      estimate.margin += rho;
    }
  }

  const kernels::Source squares{slopes.data, vectors_};
  kernels_->unary({kernels::Unary::kSquare}, squares, slopes);
  std::array<float, kMostBlockRows> growing;
  kernels_->dot_rows(squares, rows, vectors_, form + places_.fixed, nullptr, sums.data());
  kernels_->dot_rows(squares, rows, vectors_, form + places_.growing, nullptr, growing.data());
  const double least_error = kLeastSimilarity * (1 + frame.at<double>(sizes_)[1]);
  for (int64_t row = 0; row < rows; ++row) {
    const double variance = sums[row] + squared_sizes[row] * growing[row];
    for (Estimate& estimate : std::span(estimates + row * margins, margins)) {
      estimate.error = kUnitRoundoff * std::sqrt(estimate.error + variance) + least_error;
    }
  }
}

}  // namespace pellucid::cpu
