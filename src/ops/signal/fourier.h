#pragma once

#include <cstdint>
#include <vector>

namespace pellucid {

struct Complex {
  double real = 0;
  double imaginary = 0;
};

/// e^(-2 pi i k / n) for each k in [0, n), exact on the axes.
std::vector<Complex> roots_of_unity(int64_t n);

/// The discrete Fourier transform of any length, in O(n log n) steps. It transforms several signals
/// at once, which gives short ones long inner loops.
class FourierTransform {
 public:
  /// `signals` is the number that there are in all.
  FourierTransform(int64_t length, int64_t signals);

  /// How many signals it holds.
  int64_t width() const { return width_; }
  Complex& at(int64_t signal, int64_t position) { return values_[position * width_ + signal]; }
  /// Replaces each signal by its spectrum.
  void run();

 private:
  /// Transforms `width` interleaved signals of the length of `roots_`.
  void run_stages(std::vector<Complex>& values, int64_t width);
  void multiply_by(const std::vector<Complex>& factors);

  int64_t width_ = 1;
  std::vector<int64_t> radices_;
  std::vector<Complex> roots_;
  std::vector<Complex> values_;
  std::vector<Complex> spare_;
  /// For a length with a large prime factor, which Bluestein's method turns into a convolution.
  std::vector<Complex> chirp_;
  std::vector<Complex> chirp_spectrum_;
};

}  // namespace pellucid
