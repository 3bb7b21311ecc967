#pragma once

// One product of a mixture of experts. Which rows go to which expert is known only in a run.

#include <optional>
#include <span>
#include <vector>

#include "cpu/blocks/block_weights.h"
#include "cpu/packed/float_panels.h"
#include "ops/nn/experts.h"

namespace pellucid::cpu {

/// A slot is one choice of one token. Slots are sorted by expert, and a band is a run of them.
struct ExpertBand {
  int64_t expert = 0;
  int64_t slot = 0;
  int64_t rows = 0;
};

/// A row-major value as float32. A half one is widened: once, if it is a constant.
Address float_form(std::string_view name, const Target& target);

class ExpertGemm {
 public:
  struct Size {
    int64_t experts = 0;
    int64_t slots = 0;
    int64_t depth = 0;
    int64_t columns = 0;
  };

  static bool suits(const Node& node, const ExpertLayer& layer, Size size, const Target& target);
  ExpertGemm(const Node& node, const ExpertLayer& layer, Size size, const Target& target);

  /// Returns a row for each slot: its expert's product with the row at `a + offsets[slot]`, or
  /// without `offsets` with the slot's own row of `a`.
  float* run(const Frame& frame, std::span<const ExpertBand> bands, const float* a,
             const int64_t* offsets) const;

 private:
  /// Adds the weights to `gemm`, whose first column is `column`, and runs it.
  void multiply(const Frame& frame, kernels::Gemm gemm, int64_t expert, int64_t column,
                int thread_id) const;

  const kernels::Kernels& kernels_;
  Size size_;
  Panels panels_;
  std::vector<int64_t> depth_offsets_;
  Address bias_;
  Address results_;

  /// The experts' columns side by side, as one matrix.
  std::optional<PlannedBlocks> blocks_;
  /// For each thread, one panel of those as floats. Nowhere if each row decodes them for itself.
  Address expanded_;
  int64_t expanded_size_ = 0;

  /// Without blocks: FloatPanels.
  Address floats_;
  ElementType float_type_ = ElementType::kFloat32;
};

}  // namespace pellucid::cpu
