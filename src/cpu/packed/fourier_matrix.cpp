#include "cpu/packed/fourier_matrix.h"

#include <vector>

#include "cpu/packed/float_panels.h"
#include "ops/signal/fourier.h"

namespace pellucid::cpu {

Tensor FourierMatrix::pack(const Tensor& plain, const Target& target) const {
  const std::vector<Complex> roots = roots_of_unity(length);
  std::vector<float> matrix;
  matrix.reserve(length * bins * 2);
  for (int64_t sample = 0; sample < length; ++sample) {
    const double weight = has_window ? plain.values<float>()[sample] : 1;
    for (int64_t bin = 0; bin < bins; ++bin) {
      const Complex root = roots[sample * bin % length];
      matrix.push_back(static_cast<float>(weight * root.real));
      matrix.push_back(static_cast<float>(weight * root.imaginary));
    }
  }
  const int64_t columns = 2 * bins;
  Tensor form = target.memory.allocate({length, Panels(target.kernels, columns).padded_columns()});
  pack_matrix(target.kernels,
              {.columns = columns, .column_stride = 1, .run = length, .run_stride = columns},
              matrix.data(), form.values<float>().data());
  return form;
}

}  // namespace pellucid::cpu
