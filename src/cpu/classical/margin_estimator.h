#pragma once

// The margins of a support vector machine for a block of rows, each with an estimate of its error.
// Their terms may cancel without limit, so whoever uses them must look at that.

#include <vector>

#include "cpu/lowering.h"
#include "ops/ml/support_vectors.h"

namespace pellucid::cpu {

class MarginEstimator {
 public:
  struct Estimate {
    double margin = 0;
    /// The root of the mean square of rounding errors such as its own. May be NaN.
    double error = 0;
  };

  static bool can_estimate(const SupportVectors& vectors);
  /// `weight` gives the packed forms their identity.
  MarginEstimator(SupportVectorMachine machine, const Weight& weight, int64_t features,
                  int64_t most_rows, const Target& target);

  const SupportVectorMachine& machine() const { return machine_; }
  /// The margins' mean magnitude at some of the support vectors.
  double typical_margin(const Frame& frame) const { return frame.at<double>(sizes_)[0]; }

  /// Writes each row's estimates after those of the row before.
  void estimate(const Frame& frame, const float* x, int64_t rows, int thread_id,
                Estimate* estimates) const;

 private:
  using Kind = SupportVectors::Kind;

  /// The offsets of what follows the panels in the packed form.
  struct Places {
    int64_t center = 0;
    /// The squared error of a margin is the sum over the vectors of slope^2 (fixed + size^2
    /// growing), where the slope is the similarity's, and the size the sample's.
    int64_t fixed = 0;
    int64_t growing = 0;
    int64_t end = 0;
  };

  Kind kind() const { return machine_.vectors().kind; }
  /// The features, then a place for the sample's own term and one for the vector's.
  int64_t depth() const { return features_ + 2; }

  Tensor measure_sizes() const;
  Tensor sum_vectors() const;
  Tensor pack_vectors() const;

  void estimate_linear(const Frame& frame, const float* x, int64_t rows, Estimate* estimates) const;
  /// Writes the left factor's rows, and the squares of the samples' sizes.
  void extend(const Frame& frame, const float* x, int64_t rows, float* extended,
              double* squared_sizes) const;
  /// Turns the products into similarities, and returns where their slopes are.
  kernels::Block compare(kernels::Block products, float* spare) const;

  const kernels::Kernels* kernels_;
  SupportVectorMachine machine_;
  int64_t features_;
  int64_t vectors_;
  int64_t most_rows_;
  std::vector<int64_t> depth_offsets_;
  Places places_;
  Address packed_;
  /// The typical margin, and the sum of the weights' magnitudes.
  Address sizes_;
  Operand scratch_;
};

}  // namespace pellucid::cpu
