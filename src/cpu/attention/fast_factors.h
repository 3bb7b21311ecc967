#pragma once

// Attention's two products at Precision::kFast.

#include "cpu/attention/heads.h"
#include "cpu/packed/fast_panels.h"

namespace pellucid::cpu {

/// A group's keys and values, rounded, in one thread's room.
class FastFactors {
 public:
  static constexpr int64_t kMostQueries = 48;

  /// Whether the kernels can read these heads, and gain on them.
  static bool suit(const Heads& heads);
  /// In floats.
  static int64_t room_size(const Heads& heads) { return Places(heads).end; }

  FastFactors(const Heads& heads, int64_t length, float* room)
      : heads_(heads), length_(length), room_(room), places_(heads) {}

  /// From their float32 panels, and the values' rows. False if a value is not finite, or so much
  /// larger than most that it would cost the other channels their digits.
  bool round(const float* key_panels, const float* value_panels, kernels::Source values) const;

  /// scores = queries times the keys from `start` on, where a panel starts. False, having done
  /// nothing, where their norms are so large that the error would show in the softmax.
  bool multiply_keys(kernels::Source queries, int64_t start, const kernels::Block& scores) const;
  /// result = the weights of the first tokens times their values.
  void multiply_values(const kernels::Block& weights, const kernels::Block& result) const;

 private:
  /// Within the room.
  struct Places {
    explicit Places(const Heads& heads);

    int64_t ones = 0;
    int64_t largest_key_scale;
    int64_t sizes;
    int64_t inverse_sizes;
    int64_t rows;
    int64_t scales;
    int64_t keys;
    int64_t values;
    int64_t end;
  };

  uint32_t* words_at(int64_t place) const { return reinterpret_cast<uint32_t*>(room_ + place); }
  uint32_t* values_from(int64_t token) const;
  kernels::RoundedRows round_rows(kernels::Source a, int64_t rows, int64_t depth,
                                  const float* equalizers) const;
  void multiply(int64_t depth, kernels::FastGemm gemm) const;

  const Heads& heads_;
  int64_t length_;
  float* room_;
  Places places_;
};

}  // namespace pellucid::cpu
