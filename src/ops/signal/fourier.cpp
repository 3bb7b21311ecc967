#include "ops/signal/fourier.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include "core/system/memory_budget.h"

namespace pellucid {
namespace {

/// A stage costs its radix for each point. Beyond this, a convolution is cheaper.
constexpr int64_t kLargestRadix = 61;
/// Two buffers of this many points fit the first-level cache.
constexpr int64_t kPointsAtOnce = 1024;

Complex operator*(Complex a, Complex b) {
  return {a.real * b.real - a.imaginary * b.imaginary, a.real * b.imaginary + a.imaginary * b.real};
}

Complex operator+(Complex a, Complex b) { return {a.real + b.real, a.imaginary + b.imaginary}; }
Complex operator-(Complex a, Complex b) { return {a.real - b.real, a.imaginary - b.imaginary}; }

Complex conjugate(Complex a) { return {a.real, -a.imaginary}; }

Complex root_of_unity(int64_t k, int64_t n) {
  constexpr std::array<Complex, 4> kOnAxes = {{{1, 0}, {0, -1}, {-1, 0}, {0, 1}}};
  if (4 * k % n == 0) return kOnAxes[4 * k / n];
  const double angle = 2 * std::numbers::pi * static_cast<double>(k) / static_cast<double>(n);
  return {std::cos(angle), -std::sin(angle)};
}

/// Appends the small factors of `n` to `radices`, and returns what is left of it.
int64_t factorize(int64_t n, std::vector<int64_t>& radices) {
  for (; n % 4 == 0; n /= 4) radices.push_back(4);
  for (int64_t radix = 2; radix <= kLargestRadix; ++radix) {
    for (; n % radix == 0; n /= radix) radices.push_back(radix);
  }
  return n;
}

void add_multiple(Complex factor, const Complex* __restrict from, Complex* __restrict to,
                  int64_t count) {
  for (int64_t i = 0; i < count; ++i) to[i] = to[i] + factor * from[i];
}

/// Transforms of length 4, which need no products, of `count` runs `distance` apart. The results
/// lie side by side, and the last three are multiplied by `turns`.
void transform_fours(const Complex* __restrict from, int64_t distance, std::array<Complex, 3> turns,
                     Complex* __restrict to, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const Complex even_sum = from[i] + from[i + 2 * distance];
    const Complex even_difference = from[i] - from[i + 2 * distance];
    const Complex odd_sum = from[i + distance] + from[i + 3 * distance];
    const Complex odd_difference = from[i + distance] - from[i + 3 * distance];
    const Complex times_i{-odd_difference.imaginary, odd_difference.real};
    to[i] = even_sum + odd_sum;
    to[i + count] = (even_difference - times_i) * turns[0];
    to[i + 2 * count] = (even_sum - odd_sum) * turns[1];
    to[i + 3 * count] = (even_difference + times_i) * turns[2];
  }
}

}  // namespace

std::vector<Complex> roots_of_unity(int64_t n) {
  count_table(n, sizeof(Complex));
  std::vector<Complex> roots(n);
  for (int64_t k = 0; k < n; ++k) {
    roots[k] = 2 * k <= n ? root_of_unity(k, n) : conjugate(roots[n - k]);
  }
  return roots;
}

FourierTransform::FourierTransform(int64_t length, int64_t signals) {
  int64_t size = length;
  if (factorize(length, radices_) != 1) {
    size = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * length - 1)));
    radices_.clear();
    factorize(size, radices_);
  }
  width_ = std::min(signals, std::max<int64_t>(8, kPointsAtOnce / size));
  // The values, their spare, and the chirp with its spectrum.
  count_table(size, sizeof(Complex) * (2 * width_ + (size == length ? 0 : 2)));
  roots_ = roots_of_unity(size);
  values_.resize(size * width_);
  if (size == length) return;

  // jk = (j^2 + k^2 - (k - j)^2) / 2, so the transform is a convolution with e^(i pi j^2 / n).
  chirp_.resize(length);
  chirp_spectrum_.resize(size);
  const Complex scale{1 / static_cast<double>(size)};
  for (int64_t j = 0, square = 0; j < length; square = (square + 2 * j + 1) % (2 * length), ++j) {
    chirp_[j] = root_of_unity(square, 2 * length);
    chirp_spectrum_[j] = chirp_spectrum_[(size - j) % size] = conjugate(chirp_[j]) * scale;
  }
  run_stages(chirp_spectrum_, 1);
}

void FourierTransform::run() {
  if (chirp_.empty()) return run_stages(values_, width_);
  multiply_by(chirp_);
  std::fill(values_.begin() + std::ssize(chirp_) * width_, values_.end(), Complex{});
  run_stages(values_, width_);
  multiply_by(chirp_spectrum_);
  // The inverse transform is the forward one between two conjugations.
  std::ranges::transform(values_, values_.begin(), conjugate);
  run_stages(values_, width_);
  std::ranges::transform(values_, values_.begin(), conjugate);
  multiply_by(chirp_);
}

void FourierTransform::multiply_by(const std::vector<Complex>& factors) {
  Complex* value = values_.data();
  for (const Complex factor : factors) {
    for (int64_t i = 0; i < width_; ++i, ++value) *value = *value * factor;
  }
}

// Stockham's order: each stage makes `radix` times as many interleaved signals, each that much
// shorter, and the last leaves the spectrum sorted.
void FourierTransform::run_stages(std::vector<Complex>& values, int64_t width) {
  const int64_t size = std::ssize(roots_);
  int64_t length = size;
  spare_.resize(values.size());
  for (const int64_t radix : radices_) {
    const int64_t part = length / radix;
    const int64_t root_step = size / length;
    const int64_t turn = size / radix;
    for (int64_t p = 0; p < part; ++p) {
      Complex* to = &spare_[p * radix * width];
      const int64_t first = p * root_step;
      if (radix == 4) {
        transform_fours(&values[p * width], part * width,
                        {roots_[first], roots_[2 * first], roots_[3 * first]}, to, width);
        continue;
      }
      std::fill_n(to, radix * width, Complex{});
      for (int64_t j = 0; j < radix; ++j) {
        int64_t root = j * first;
        for (int64_t k = 0; k < radix; ++k) {
          add_multiple(roots_[root], &values[(p + k * part) * width], to + j * width, width);
          root += j * turn;
          if (root >= size) root -= size;
        }
      }
    }
    values.swap(spare_);
    length = part;
    width *= radix;
  }
}

}  // namespace pellucid
